import { NativeSelect, NumberInput, PasswordInput, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { AssayError, type Model } from "../../client/index.ts";
import { useAll } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { Form } from "../ui/form.tsx";
import { Notice } from "../ui/status.tsx";

const PROVIDERS: { value: Model["provider"]; label: string }[] = [
  { value: "openai", label: "OpenAI" },
  { value: "anthropic", label: "Anthropic" },
  { value: "gemini", label: "Gemini" },
  { value: "openai_compatible", label: "OpenAI-compatible" },
];

export const REGIONS: Model["region"][] = ["global", "eu", "us"];

/** Pins a new model, or edits the one that it is given. */
export function ModelForm({ model, onDone }: { model?: Model; onDone(): void }) {
  const { api } = useSession();
  const { data: pinned } = useAll("/v1/models", {});
  const form = useForm({ initialValues: draftOf(model) });
  const { name, base_url, api_key, input, output, ...pin } = form.values;
  const isPriced = input !== "" || output !== "";
  async function submit() {
    // The API's PUT would replace it without a word.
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
