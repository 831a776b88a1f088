import { Checkbox, NativeSelect, NumberInput, PasswordInput, Radio, Stack, Textarea, TextInput } from "@mantine/core";
import { type UseFormReturnType, useForm } from "@mantine/form";
import { useLocation } from "wouter";
import { AssayError, type Model } from "../../client/index.ts";
import { DEFAULT_SILENCE_SECONDS } from "../../core/limits.ts";
import { readForEdit, useAll } from "../data.ts";
import { JudgesAffected } from "../judges/judges-affected.tsx";
import { OverrideReason } from "../promotions/promoting.tsx";
import { stagedModelHref } from "../promotions/staged-model-page.tsx";
import { useSession } from "../session/session.ts";
import { Form, useEditForm } from "../ui/form.tsx";
import { asText, numberOf } from "../ui/format.ts";
import { Notice } from "../ui/status.tsx";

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
  const timing = useForm<Timing>({ initialValues: { when: "now", override: "" } });
  const [, navigate] = useLocation();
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
      await api.put("/v1/models/{name}", { params, body });
      return;
    }
    // A PUT replaces the whole model, so it repeats all that the user has not changed.
    const { current, headers } = await readForEdit(api, "/v1/models/{name}", { params });
    const edited = { ...bodyOf(draftOf(current)), ...changesFrom(current) };
    const { when, override } = timing.values;
    const query = { now: {}, stage: { stage: true }, override: { override } }[when];
    await api.put("/v1/models/{name}", { params, query, headers, body: edited });
    if (when === "stage") navigate(stagedModelHref(name));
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
      {model && <TimingFields model={model} timing={timing} />}
    </Form>
  );
}

interface Timing {
  when: "now" | "stage" | "override";
  override: string;
}

/** Only a project that requires evals can refuse a change, so nobody else is asked. */
function TimingFields({ model, timing }: { model: Model; timing: UseFormReturnType<Timing> }) {
  const { data: projects = [] } = useAll("/v1/projects", {});
  if (!projects.some(({ evals_required }) => evals_required)) return null;
  const { when } = timing.values;
  return (
    <>
      <Radio.Group label="When it takes effect" {...timing.getInputProps("when")}>
        <Stack gap="xs" mt="xs">
          <Radio
            value="now"
            label="Now"
            description="Refused if it would change the answers of a template under “Evals required”."
          />
          <Radio
            value="stage"
            label="Stage it"
            description="Production stays as it is until you have tested the change."
          />
          <Radio value="override" label="Override in an outage" description="Now, untested and without an approval." />
        </Stack>
      </Radio.Group>
      {when === "override" && <OverrideReason {...timing.getInputProps("override")} />}
      {when === "stage" && model.staged && (
        <Notice>This takes the place of the change that {model.staged.actor} staged.</Notice>
      )}
    </>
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
