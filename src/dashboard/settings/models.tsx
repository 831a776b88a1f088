import { Checkbox, Group, NativeSelect, NumberInput, PasswordInput, Stack, Textarea, TextInput } from "@mantine/core";
import { AssayError, type Model } from "../../client/index.ts";
import { DEFAULT_SILENCE_SECONDS } from "../../core/limits.ts";
import { readForEdit, useAll, usePages } from "../data.ts";
import { TRUST } from "../judges/calibration.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form, useEditForm } from "../ui/form.tsx";
import { asText, dollars, numberOf } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";

export function Models() {
  const isAdmin = useSession().can("admin");
  const models = usePages("/v1/models", {});
  const add = (
    <DialogButton label="Add a model" scope="admin">
      {(close) => <ModelForm onDone={close} />}
    </DialogButton>
  );
  const empty = <Empty title="No models yet">Choose Add a model, and give its provider and key.</Empty>;
  return (
    <Section title="Models" about="Each is a stable name for one upstream model." actions={add}>
      <Paged query={models} empty={empty}>
        {(rows) => (
          <DataTable
            name="Models"
            rows={rows}
            rowKey={({ name }) => name}
            columns={[
              { title: "Name", cell: ({ name }) => name },
              {
                title: "Upstream",
                cell: (model) => (
                  <Captioned caption={model.base_url ?? model.provider}>{model.upstream_model}</Captioned>
                ),
              },
              { title: "Region", cell: ({ region }) => region },
              {
                title: "A million tokens",
                cell: ({ price }) => (price ? `${dollars(price.input)} in, ${dollars(price.output)} out` : "No price"),
              },
              isAdmin && { title: "Actions", end: true, cell: (model) => <Actions model={model} /> },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}

function Actions({ model }: { model: Model }) {
  const { api } = useSession();
  const { name } = model;
  return (
    <Group gap="xs" display="inline-flex" wrap="nowrap">
      <DialogButton
        label="Edit"
        title={`Edit ${name}`}
        aria-label={`Edit ${name}`}
        scope="admin"
        variant="default"
        size="xs"
      >
        {(close) => <ModelForm model={model} onDone={close} />}
      </DialogButton>
      <ConfirmButton
        label="Delete"
        title={`Delete ${name}?`}
        aria-label={`Delete ${name}`}
        scope="admin"
        size="xs"
        consequence={
          <Stack gap="sm">
            Calls that name it will fail, and its saved key is dropped. Finished runs keep their record of it.
            <JudgesAffected
              name={name}
              consequence="These judges use it. They will stop working, and lose their trust:"
            />
          </Stack>
        }
        perform={() => api.delete("/v1/models/{name}", { params: { name } })}
      />
    </Group>
  );
}

const PROVIDERS: { value: Model["provider"]; label: string }[] = [
  { value: "openai", label: "OpenAI" },
  { value: "anthropic", label: "Anthropic" },
  { value: "gemini", label: "Gemini" },
  { value: "openai_compatible", label: "OpenAI-compatible" },
];

export const REGIONS: Model["region"][] = ["global", "eu", "us"];

const APIS = [
  { value: "", label: "Automatic" },
  { value: "chat", label: "Chat Completions" },
  { value: "responses", label: "Responses" },
];

const hasChoiceOfApi = (provider: Model["provider"]) => provider === "openai" || provider === "openai_compatible";

const NOT_AN_OBJECT = 'The parameters must be a JSON object, such as {"temperature": 0}.';

/** Pins a new model, or edits the one that it is given. */
export function ModelForm({ model, onDone }: { model?: Model; onDone(): void }) {
  const { api } = useSession();
  const { form, body, changesFrom } = useEditForm(model, { draftOf, bodyOf });
  const { name, provider, api_key } = form.values;
  const isPriced = body.price !== null;
  async function submit() {
    if (!body.params) throw new AssayError(NOT_AN_OBJECT);
    const params = { name };
    if (!model) {
      // A PUT would silently replace the existing model.
      const pinned = await Array.fromAsync(api.list("/v1/models"));
      if (pinned.some((each) => each.name === name))
        throw new AssayError(`${name} is taken. Edit that model, or choose another name.`);
      return api.put("/v1/models/{name}", { params, body });
    }
    // A PUT replaces the whole model, so it repeats all that the user has not changed.
    const { current, headers } = await readForEdit(api, "/v1/models/{name}", { params });
    const edited = { ...bodyOf(draftOf(current)), ...changesFrom(current) };
    return api.put("/v1/models/{name}", { params, headers, body: edited });
  }
  const isMoved = model && ["provider", "base_url"].some(form.isDirty);
  return (
    <Form label="Save" form={form} pathOf={(param) => param.replace("price.", "")} submit={submit} onDone={onDone}>
      {!model && (
        <TextInput
          label="Name"
          description="What runs and calls will ask for."
          required
          data-autofocus
          {...form.getInputProps("name")}
        />
      )}
      <div className="fields">
        <NativeSelect label="Provider" data={PROVIDERS} {...form.getInputProps("provider")} />
        <TextInput label="Upstream model" required {...form.getInputProps("upstream_model")} />
      </div>
      <TextInput
        label="Base URL"
        type="url"
        placeholder={provider === "openai_compatible" ? "http://localhost:11434/v1" : "The provider's own"}
        {...form.getInputProps("base_url")}
      />
      <PasswordInput
        label="Provider's key"
        autoComplete="off"
        placeholder={model?.has_api_key && !isMoved ? "Saved. Leave empty to keep it" : "None"}
        {...form.getInputProps("api_key")}
      />
      <div className="fields">
        <NativeSelect label="Region" data={REGIONS} {...form.getInputProps("region")} />
        <NumberInput label="USD a million tokens in" required={isPriced} {...form.getInputProps("input")} />
        <NumberInput label="USD a million tokens out" required={isPriced} {...form.getInputProps("output")} />
      </div>
      <details>
        <summary>More settings</summary>
        <Stack mt="sm">
          <Textarea
            label="Parameters"
            description="JSON that is sent with every call. A null leaves that field out."
            placeholder='{"temperature": 0}'
            rows={3}
            resize="vertical"
            spellCheck={false}
            {...form.getInputProps("params")}
            error={body.params ? form.errors.params : NOT_AN_OBJECT}
          />
          <div className="fields">
            {hasChoiceOfApi(provider) && <NativeSelect label="API" data={APIS} {...form.getInputProps("api")} />}
            <NumberInput
              label="Seconds that it may be silent"
              placeholder={String(DEFAULT_SILENCE_SECONDS)}
              {...form.getInputProps("timeout_seconds")}
            />
          </div>
          <div className="fields">
            <NumberInput
              label="USD a million read from cache"
              placeholder="As other input"
              {...form.getInputProps("cache_read")}
            />
            <NumberInput
              label="USD a million written to it"
              placeholder="As other input"
              {...form.getInputProps("cache_write")}
            />
          </div>
          <Checkbox
            label="Ask the provider to stream"
            description="Turn this off for an account or a server that cannot."
            {...form.getInputProps("stream", { type: "checkbox" })}
          />
        </Stack>
      </details>
      {isMoved && model.has_api_key && !api_key && (
        <Notice>The saved key is not sent to a new address, so saving will delete it. Enter the key again.</Notice>
      )}
      {model && (isMoved || ["upstream_model", "params", "api"].some(form.isDirty)) && (
        <JudgesAffected name={name} consequence="This change voids the calibration of these judges, and their trust:" />
      )}
    </Form>
  );
}

function JudgesAffected({ name, consequence }: { name: string; consequence: string }) {
  return (
    <Loaded query={useAll("/v1/criteria", {})}>
      {(all) => {
        const judges = all.filter(({ judge_model }) => judge_model === name);
        const names = judges.map((judge) => `${judge.name} (${TRUST[judge.trust].label.toLowerCase()})`);
        return names.length > 0 && <Notice>{`${consequence} ${names.join(", ")}.`}</Notice>;
      }}
    </Loaded>
  );
}

function bodyOf(draft: ReturnType<typeof draftOf>) {
  const { provider, upstream_model, region, input, output, cache_read, cache_write } = draft;
  const cachePrices = { cache_read: numberOf(cache_read), cache_write: numberOf(cache_write) };
  const isPriced = [input, output, cache_read, cache_write].some((price) => price !== "");
  return {
    ...{ provider, upstream_model, region },
    base_url: draft.base_url || null,
    api_key: draft.api_key || undefined,
    price: isPriced ? { input: Number(input), output: Number(output), ...cachePrices } : null,
    params: objectIn(draft.params.trim() || "{}"),
    timeout_seconds: numberOf(draft.timeout_seconds),
    api: (hasChoiceOfApi(provider) && draft.api) || undefined,
    stream: draft.stream ? undefined : false,
  };
}

/** Undefined if the text is not a JSON object. */
function objectIn(text: string): Model["params"] | undefined {
  try {
    const value = JSON.parse(text);
    return value instanceof Object && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function draftOf(model: Model | undefined) {
  return {
    name: model?.name ?? "",
    provider: model?.provider ?? "openai",
    upstream_model: model?.upstream_model ?? "",
    base_url: model?.base_url ?? "",
    api_key: "",
    region: model?.region ?? "global",
    input: model?.price?.input ?? "",
    output: model?.price?.output ?? "",
    cache_read: model?.price?.cache_read ?? "",
    cache_write: model?.price?.cache_write ?? "",
    params: Object.keys(model?.params ?? {}).length > 0 ? asText(model?.params) : "",
    timeout_seconds: model?.timeout_seconds ?? "",
    api: model?.api ?? ("" as const),
    stream: model?.stream ?? true,
  };
}
