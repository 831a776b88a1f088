import { z } from "zod";
import { DEFAULT_SILENCE_SECONDS, KB, MAX_CALL_SECONDS, MAX_MODEL_PARAMS_BYTES } from "../limits.ts";
import { AUTO, ModelPin, OpenAiApi, Price, Provider, Region, STORED } from "../run/model-pin.ts";
import { Name, resource } from "./fields.ts";

export const ModelName = z
  .string()
  .refine((name) => name !== AUTO && name !== STORED, `${AUTO} and ${STORED} are reserved. Choose another name`)
  .regex(/^[a-z\d][\w.:-]{0,99}$/i, "Must be up to 100 letters, digits and the marks _ . : -, starting with no mark");

/** A pin is shown in runs and evidence, so its address may hold no secret. */
const BaseUrl = z
  .url({ protocol: /^https?$/, error: "Must be an http or https URL", abort: true })
  .max(2 * KB)
  .refine(
    (text) => !/[?#]|^[^/]*\/\/[^/]*@/.test(text),
    "Must hold no query, fragment or password. Send a key as api_key",
  )
  .transform((text) => new URL(text).href.replace(/\/$/, ""))
  .refine((url) => !url.endsWith("/chat/completions"), "Must end before /chat/completions, which Assay adds")
  .refine((url) => !url.endsWith("/v1/responses"), "Must end before /responses, which Assay adds if api is responses");

/** Each call fills these in itself. */
const NOT_PINNABLE = ["model", "messages", "input", "contents", "system", "tools", "stream", "n", "api_key"];

const Limit = z.int().positive().nullish().describe("The most tokens of output.");
const Params = z
  .looseObject({
    max_tokens: Limit,
    max_completion_tokens: Limit,
    max_output_tokens: Limit,
    store: z
      .literal(false, "Providers are always told not to store calls. Remove it")
      .nullish()
      .describe("Always false."),
  })
  .superRefine((params, context) => {
    for (const name of NOT_PINNABLE.filter((it) => it in params)) {
      const remedy = name === "stream" ? "Put it beside params" : "Remove it";
      context.addIssue({ code: "custom", path: [name], input: name, message: `Cannot be pinned. ${remedy}` });
    }
  })
  .refine(
    (params) => Buffer.byteLength(JSON.stringify(params)) <= MAX_MODEL_PARAMS_BYTES,
    `Must be at most ${MAX_MODEL_PARAMS_BYTES / KB} KB of JSON`,
  );

export const NewModel = z
  .strictObject({
    provider: Provider.describe("`openai_compatible` is for servers such as Ollama, vLLM and OpenRouter."),
    upstream_model: Name.describe("The provider's name for the model."),
    base_url: BaseUrl.nullable()
      .default(null)
      .describe("Required for `openai_compatible`. Any address that the server can reach. Redirects are not followed."),
    api_key: z
      .string()
      .trim()
      .regex(/^[!-~]{1,4096}$/, "Must be up to 4,096 ASCII characters without spaces. Leave it out if none is needed")
      .nullish()
      .describe(
        "Encrypted at rest and never returned. Left out, the saved key stays unless `provider` or `base_url` changes. Null removes it.",
      ),
    region: Region.default("global").describe("Where the provider processes calls, on the admin's word."),
    price: Price.nullable().default(null).describe("USD per million tokens. Without it, costs are null."),
    params: Params.default({}).describe(
      "Sent with every call. A null leaves that field out. A caller may override `temperature`, `top_p`, `top_k`, `seed`, `stop`, penalties, `reasoning_effort`, `verbosity`, `response_format` and tool settings, and no others. `max_tokens` is a ceiling for callers and runs alike.",
    ),
    timeout_seconds: z
      .number()
      .positive()
      .max(MAX_CALL_SECONDS)
      .default(DEFAULT_SILENCE_SECONDS)
      .describe("How long the provider may stay silent. With `stream: false`, it covers the whole reply."),
    api: OpenAiApi.optional().describe(
      "Default: `responses` for `openai` without a `base_url`, since OpenAI's current models take tools only there, and otherwise `chat`.",
    ),
    stream: z.boolean().optional().describe("False for an account or a server that cannot stream. Callers still can."),
  })
  .refine(({ provider, api }) => !api || provider === "openai" || provider === "openai_compatible", {
    path: ["api"],
    error: "Only openai and openai_compatible models have a choice of API. Remove it",
  })
  .refine(({ provider, base_url }) => provider !== "openai_compatible" || base_url !== null, {
    path: ["base_url"],
    error: "An openai_compatible model needs one, such as http://localhost:11434/v1",
  })
  .refine(({ provider, upstream_model }) => provider !== "gemini" || /^(\w+\/)?\w[\w.@-]*$/.test(upstream_model), {
    path: ["upstream_model"],
    error: "Must be a Gemini model's name, such as gemini-2.5-flash",
  });

export const StagedPin = z
  .object({
    id: z.string().describe("New each time that something else is staged."),
    pin: ModelPin,
    actor: z.string(),
    staged_at: z.string(),
    since: z
      .string()
      .describe("Staged runs that started after this count. A new key, price or timeout does not move it."),
    api_key_changed: z.boolean().describe("Whether it brings a key of its own, or removes the saved one."),
  })
  .meta({ id: "StagedPin" });
export type StagedPin = z.infer<typeof StagedPin>;

export const Model = resource("assay.model")
  .extend({
    ...ModelPin.shape,
    updated_at: z.string(),
    has_api_key: z.boolean(),
    staged: StagedPin.nullable().describe("A change that serves nothing until it is promoted."),
  })
  .meta({ id: "Model" });
