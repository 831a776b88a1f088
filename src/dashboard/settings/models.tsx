import { Group, NativeSelect, NumberInput, PasswordInput, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import type { Model } from "../../client/index.ts";
import { AssayError } from "../../client/index.ts";
import { useAll, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form } from "../ui/form.tsx";
import { dollars } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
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
        consequence="Calls that name it will fail, and its saved key is dropped. Finished runs keep their record of it."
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

/** Pins a new model, or edits the one that it is given. */
function ModelForm({ model, onDone }: { model?: Model; onDone(): void }) {
  const { api } = useSession();
  const { data: pinned } = useAll("/v1/models", {});
  const form = useForm({ initialValues: draftOf(model) });
  const { name, base_url, api_key, input, output, ...pin } = form.values;
  const isPriced = input !== "" || output !== "";
  async function submit() {
    // A PUT would silently replace the existing model.
    if (!model && pinned?.some((each) => each.name === name))
      throw new AssayError(`${name} is taken. Edit that model, or choose another name.`);
    const price = isPriced ? { input: Number(input), output: Number(output) } : null;
    const kept = { params: model?.params, timeout_seconds: model?.timeout_seconds };
    const body = { ...pin, ...kept, price, base_url: base_url || null, api_key: api_key || undefined };
    await api.put("/v1/models/{name}", { params: { name }, body });
  }
  const isMoved = model && ["provider", "base_url"].some(form.isDirty);
  return (
    <Form label="Save" submit={submit} onDone={onDone}>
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
        placeholder={pin.provider === "openai_compatible" ? "http://localhost:11434/v1" : "The provider's own"}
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
      {model && (isMoved || form.isDirty("upstream_model")) && (
        <Notice>This change voids the calibration of each judge that uses {model.name}.</Notice>
      )}
    </Form>
  );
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
  };
}
