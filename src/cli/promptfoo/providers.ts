// promptfoo's chat providers become model pins, and its HTTP provider an `http` arm.
import { isJsonObject, parseJson } from "../../core/answers/values.ts";
import { validate } from "../../core/input.ts";
import { NewModel } from "../../core/schemas/models.ts";
import type { Variables } from "../../core/templates.ts";
import { Http } from "../applications/settings.ts";
import { isData, isFile, type Omissions, type Part } from "./config.ts";
import { type Inputs, mapTexts, type Prompt, render } from "./prompts.ts";

export interface Provider {
  part: Part;
  id: string;
  label: string;
  config: Part;
}

export function readProviders(config: Part, omissions: Omissions): Provider[] {
  return omissions.each(config.get("providers").or(config.get("targets")).items, (entry) => {
    const parts = isFile(entry.value) && isData(entry.value) ? entry.loadedItems : [entry];
    return omissions.each(parts, (part) => [providerOf(part)]);
  });
}

/** It is an id, `{id, config}`, or `{ID: {config}}`. */
export function providerOf(given: Part): Provider {
  const [key = "id"] = given.keys;
  const isKeyed = given.keys.length === 1 && key !== "id";
  const part = (isKeyed ? given.get(key) : given).only("id label config prompts delay");
  const id = isKeyed ? key : part.get("id").or(part).text;
  const label = part.get("label").or(part.with(isKeyed ? part.get("id").value : undefined)).value;
  // An address must not become a label, since labels are uploaded.
  return { part, id, label: String(label ?? (isHttp({ id }) ? "http" : id)), config: part.get("config").loaded };
}

export const isHttp = ({ id }: { id: string }) => /^https?(:|$)/.test(id);

/** For each prefix of an OpenAI-compatible service, its address and the variable that holds its key. */
const COMPATIBLE: Record<string, [string, string?]> = {
  cerebras: ["https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"],
  deepseek: ["https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"],
  fireworks: ["https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"],
  groq: ["https://api.groq.com/openai/v1", "GROQ_API_KEY"],
  hyperbolic: ["https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"],
  litellm: ["http://localhost:4000"],
  mistral: ["https://api.mistral.ai/v1", "MISTRAL_API_KEY"],
  ollama: ["http://localhost:11434/v1"],
  openrouter: ["https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"],
  perplexity: ["https://api.perplexity.ai", "PERPLEXITY_API_KEY"],
  togetherai: ["https://api.together.xyz/v1", "TOGETHER_API_KEY"],
  xai: ["https://api.x.ai/v1", "XAI_API_KEY"],
};
const MAKERS: Record<string, string> = { openai: "openai", anthropic: "anthropic", google: "gemini" };
const NOT_CHAT =
  /^(completion|embeddings?|image|video|audio|speech|tts|assistant|realtime|live|moderation|transcription|agents?|chatkit|codex|claude-(agent-sdk|code))\b|-instruct$(?<=^gpt-3.*)/;

const SAME_PARAMS = `temperature top_p top_k seed stop presence_penalty frequency_penalty max_tokens max_completion_tokens
  reasoning_effort verbosity response_format thinking service_tier`;
const RENAMED: Record<string, string> = {
  ...{ max_output_tokens: "max_tokens", maxOutputTokens: "max_tokens", num_predict: "max_tokens" },
  ...{ topP: "top_p", topK: "top_k", stop_sequences: "stop", stopSequences: "stop" },
};
const NOT_PARAMS =
  "apiBaseUrl apiHost apiKey apiKeyEnvar apiKeyRequired passthrough omitDefaults showThinking maxRetries cost inputCost outputCost";
const ENV = /\{\{\s*env\.(\w+)\s*\}\}/g;

/** An entry of the eval file's `models`. A prompt's settings replace the provider's. */
export function modelOf({ part, id, config }: Provider, prompt?: Prompt): Variables {
  const [, prefix = "", api, upstream_model = ""] = /^(\w+):(?:(chat|messages|responses):)?(.+)$/.exec(id) ?? [];
  const service = Object.hasOwn(COMPATIBLE, prefix) ? COMPATIBLE[prefix] : undefined;
  if (!(service || Object.hasOwn(MAKERS, prefix)) || NOT_CHAT.test(upstream_model) || id.includes("{{")) {
    part.refuse(
      `The provider ${id} has no counterpart. Pin an OpenAI-compatible address, or call it from a python, js or exec arm.`,
    );
  }
  const layers = [config, prompt?.config ?? []].flat();
  for (const layer of layers) layer.only(`${SAME_PARAMS} ${Object.keys(RENAMED).join(" ")} ${NOT_PARAMS}`);
  const settings: Variables = Object.assign({}, ...layers.map((layer) => layer.inlined));
  const { apiBaseUrl, apiHost, apiKey, apiKeyEnvar, passthrough, omitDefaults } = settings;

  const given = Object.entries(settings).filter(([name]) => !NOT_PARAMS.split(" ").includes(name));
  // promptfoo sends these unless it is told otherwise, or knows that the model refuses them.
  const hasDefaults =
    (prefix === "openai" || (service && prefix !== "ollama")) &&
    !omitDefaults &&
    !/(^|\/)(o\d|gpt-[5-9])/.test(upstream_model);
  const params = {
    ...(hasDefaults && { temperature: 0, max_tokens: 1024 }),
    ...Object.fromEntries(given.map(([name, value]) => [RENAMED[name] ?? name, value])),
    ...(passthrough as object),
  };
  const base_url = apiHost ? `https://${apiHost}/v1` : (apiBaseUrl ?? service?.[0]);
  if (JSON.stringify([base_url, params]).match(/\{\{\s*\w/))
    config.refuse("A model's settings take no template. Write the value.");
  const provider = service || (prefix === "openai" && base_url) ? "openai_compatible" : MAKERS[prefix];
  const model = {
    ...{ provider, upstream_model, base_url },
    api: api === "responses" ? api : provider === "openai" ? "chat" : undefined,
    params: Object.keys(params).length > 0 ? params : undefined,
  };
  part.checking(() => validate(NewModel, model));

  // A key that is written in the config is not copied. A maker's key goes unasked only to the maker.
  const [named] = String(apiKey).matchAll(ENV);
  return { ...model, api_key_env: named?.[1] ?? apiKeyEnvar ?? (apiBaseUrl || apiHost ? undefined : service?.[1]) };
}

/**
 * When promptfoo hands its assertions parsed JSON in place of text.
 * - `whole`: whenever the reply is JSON, so its spacing is lost too.
 * - `member`: if the member of the reply that is the answer is an object or a list.
 */
export type Parsing = "never" | "whole" | "member";

export function parsingOf(provider: Provider, prompt: Prompt): Parsing {
  const { config } = provider;
  if (!isHttp(provider)) {
    const format = prompt.config.get("response_format").or(config.get("response_format")).loaded;
    return format.get("type").value === "json_schema" ? "whole" : "never";
  }
  const path = replyPath(config);
  return path === "text" ? "never" : path === "json" ? "whole" : "member";
}

/** `text`, or `json` and a path into it. */
function replyPath(config: Part): string {
  const transform = config.get("transformResponse").or(config.get("responseParser")).or(config.with("json"));
  const path = transform.text
    .trim()
    .replace(/^\(json(, *text)?(, *context)?\) *=> *|;$/g, "")
    .replace(/^\(?\{\s*output:\s*(.*?)\s*\}\)?$/s, "$1")
    .replace(/\?\.(?=\[)|\?(?=\.)/g, "")
    .replace(/\[(["'])([\w -]+)\1\]/g, ".$2");
  if (/^(text|json(\.(?!length\b)[\w$-]+|\[\d+\])*)$/.test(path) && !/\.\w+-/.test(transform.text)) return path;
  return transform.refuse("Only a path such as json.data.answer can be carried over. For more, write a js arm.");
}

/** The `http` of an arm. `prompts` has each test's prompt as text. */
export function httpOf({ id, config }: Provider, prompt: Prompt, prompts: string[], inputs: Inputs): Http {
  config.only("url method headers body queryParams transformResponse responseParser maxRetries");
  const wantedOf = (text: string) =>
    inputs.tests.map(({ vars }, at) => render(config, text, { ...vars, prompt: prompts[at] }));

  const carry = (text: string, name: string) =>
    // The pieces at odd positions are the names of environment variables.
    text
      .split(ENV)
      .map((piece, at) => {
        if (at % 2 === 1) return `\${${piece}}`;
        const template = piece.replace(/\{\{\s*prompt\s*\}\}/g, () => prompt.part.text);
        // In a request these would be a tag, a variable of the environment, and a JSON value.
        const isUsable =
          !/\{%|\$\{|\{\{[^}]*\|/.test(template) && (template === piece || !inputs.readsNothing(template));
        return inputs.templateFor(name, isUsable ? template : undefined, wantedOf(piece));
      })
      .join("");

  const carryMember = (text: string, path: string[]) => {
    const name = `body_${path.join("_").replace(/\W/g, "_")}`;
    if (text.search(ENV) >= 0) return carry(text, name);
    // promptfoo sends a value that spells an object or a list as that object or list.
    const values = wantedOf(text).map((each) => (/^\s*[[{]/.test(each) ? (parseJson(each) ?? each) : each));
    return values.every((each) => typeof each === "string")
      ? carry(text, name)
      : `{{ ${inputs.add(name, values)} | json }}`;
  };

  const query = config.get("queryParams");
  const pairs = query.keys.map((key) => {
    const pieces = carry(String(query.get(key).value), "query").split(/(\{\{.*?\}\}|\$\{\w+\})/s);
    return `${encodeURIComponent(key)}=${pieces.map((piece, at) => (at % 2 ? piece : encodeURIComponent(piece))).join("")}`;
  });
  const address = config.get("url").or(config.with(id)).text;
  // Piece by piece, since Assay would escape the slashes of an address that is rendered whole.
  const url = address
    .split(/(\{\{.*?\}\})/)
    .map((piece) => carry(piece, "url"))
    .join("");

  const method = String(config.get("method").value ?? "GET").toUpperCase();
  const given = config.get("body").inlined;
  const body = method === "GET" ? undefined : typeof given === "string" ? parseJson(given) : given;
  const headers = Object.entries(config.get("headers").value ?? {}).map(([name, value]) => [
    name.toLowerCase(),
    carry(String(value), "header"),
  ]);
  const type =
    headers.find(([name]) => name === "content-type")?.[1] ?? (typeof given === "string" ? "" : "application/json");
  if (method !== "GET" && !((isJsonObject(body) || Array.isArray(body)) && type.includes("application/json"))) {
    config.get("body").refuse("Only a body of JSON can be carried over. For another, write a js arm.");
  }
  const http = {
    url: pairs.length > 0 ? `${url}${url.includes("?") ? "&" : "?"}${pairs.join("&")}` : url,
    method,
    headers: Object.fromEntries(headers),
    body: mapTexts(body, carryMember),
    answer: replyPath(config).replace(/^(text|json\.?)/, "") || undefined,
  };
  return config.checking(() => validate(Http, http));
}
