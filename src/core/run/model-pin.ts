import { z } from "zod";

/** The name that stands for the project's routing policy. */
export const AUTO = "auto";
/** The name that stands for the logged responses, or a dataset's `output`. */
export const STORED = "__stored__";

export const Region = z.enum(["global", "eu", "us"]);
export type Region = z.infer<typeof Region>;

export const Provider = z.enum(["openai", "anthropic", "gemini", "openai_compatible"]);
export type Provider = z.infer<typeof Provider>;

export const Price = z
  .strictObject({
    input: z.number().min(0).describe("For the prompt."),
    output: z.number().min(0).describe("For the answer and its reasoning."),
    cache_read: z.number().min(0).optional().describe("For input read from the provider's cache. Default: `input`."),
    cache_write: z.number().min(0).optional().describe("For input written to it. Default: `input`."),
  })
  .describe("USD per million tokens.");
export type Price = z.infer<typeof Price>;

export const Strategy = z.enum(["ordered", "cheapest"]);
export type Strategy = z.infer<typeof Strategy>;

export const OpenAiApi = z.enum(["chat", "responses"]);
export type OpenAiApi = z.infer<typeof OpenAiApi>;

/** A stable name for one upstream model. It never holds the credential, so a run can freeze and show it. */
export const ModelPin = z
  .object({
    name: z.string(),
    provider: Provider,
    upstream_model: z.string(),
    base_url: z.string().nullable(),
    region: Region,
    price: Price.nullable(),
    params: z.record(z.string(), z.unknown()),
    timeout_seconds: z.number().describe("How long the provider may stay silent before the call counts as failed."),
    api: OpenAiApi.optional().describe("Which of OpenAI's APIs is called. If absent, Chat Completions."),
    stream: z.boolean().optional().describe("False if the provider is never asked for a stream."),
  })
  .meta({ id: "ModelPin" });
export type ModelPin = z.infer<typeof ModelPin>;

/** The parts of a pin that decide what it answers. A new price or timeout leaves it the same model. */
export function pinIdentity({ name, provider, upstream_model, base_url, params, api }: ModelPin) {
  // Fingerprints from before pins had an `api` must hold, also for `openai/NAME`, whose API nobody chooses.
  const isChosen = api === "responses" && !name.includes("/");
  return { provider, upstream_model, base_url, params, ...(isChosen && { api }) };
}
