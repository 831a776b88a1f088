import { isJsonObject, parseJson } from "../core/answers/values.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import type { Circumstances, FailureCode } from "./provider-error.ts";

// Providers share HTTP's statuses but not their meanings: a spent quota is a 429, a 402 or a 400, and Gemini's bad key
// is a 400. So their error bodies are searched for the codes, and failing those the phrases, that tell them apart.

const QUOTA_SPENT =
  /insufficient_quota|billing_(error|hard_limit_reached|not_active)|_spend_limit_reached|credit balance is too low|specified (workspace )?API usage limits|"quotaId":\s*"\w*PerDay/;
const BAD_KEY = /API_KEY_INVALID|API key (not valid|expired)|invalid_api_key|FAILED_PRECONDITION|organization_on_hold/;
const UNKNOWN_MODEL =
  /model_not_found|model_decommissioned|invalid[_ ]model\b|not a valid model|no such model|unexpected model name/i;
const TOO_LONG =
  /context[_ ](length|window|size|limit)|prompt is too long|input token count|request[_ ]too[_ ]large|string_above_max_length/i;
const BLOCKED = /content[_ ](filter|policy|management)|invalid_prompt|moderation|flagged/i;
const PARAMETER_REFUSED =
  /unsupported|not support|unknown|unrecognized|unexpected|not permitted|deprecated|invalid (value|type)|must be|should be|too large|maximum|range/i;

/** Such an error is about this request, and may quote a prompt that holds any of the words above. */
const ABOUT_THE_PROMPT = /\b(messages|contents|tools)(\.\d|\[\d|\\?['"`])/;

const ERROR_NAME = /^[a-z]{1,20}(_[a-z]{1,20}){1,5}$/i;
const REQUEST_PART = /\b(messages|contents|tools)(\.\d{1,4}\b|\[\d{1,4}\])/;

/** Parameters that Assay itself adds to every call. */
const OWN_PARAMETERS = ["max_tokens", "max_completion_tokens", "max_output_tokens", "stream_options"];

/** The statuses for which errors inside a stream stand. Gemini and OpenRouter give theirs as `code`. */
const STATUS_BY_TYPE = new Map<unknown, number>([
  ["invalid_request_error", 400],
  ["authentication_error", 401],
  ["billing_error", 402],
  ["insufficient_quota", 402],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["rate_limit_error", 429],
  ["rate_limit_exceeded", 429],
]);

export interface Diagnosis extends Circumstances {
  code: FailureCode;
}

export function diagnoseResponse(pin: ModelPin, { status, headers }: Response, body: string): Diagnosis {
  return diagnose(pin, status, body, `HTTP ${status}`, headerDelayMs(headers));
}

/** For an error that arrives as an event, after a 200. */
export function diagnoseEvent(pin: ModelPin, error: { code?: unknown; type?: unknown }): Diagnosis {
  const { code, type } = error;
  const isStatus = typeof code === "number" && code >= 400 && code < 600;
  const status = isStatus ? code : (STATUS_BY_TYPE.get(code) ?? STATUS_BY_TYPE.get(type) ?? 500);
  return diagnose(pin, status, JSON.stringify(error), "an error in its stream", null);
}

function diagnose(pin: ModelPin, status: number, detail: string, note: string, delayMs: number | null): Diagnosis {
  const code = classify(status, detail);
  const parameter = code === "request_rejected" && refusedParameter(pin, detail);
  if (parameter) return { code: "parameter_refused", note: `${parameter}, ${note}`, detail };
  const cause = code === "request_rejected" ? namedCause(detail) : [];
  return { code, note: [note, ...cause].join(", "), detail, retryAfterMs: delayMs ?? bodyDelayMs(detail) };
}

/** The provider's own error code, and the part of the request that it blames. Both are names, never the prompt's text. */
function namedCause(body: string): string[] {
  const fields = parseJson(body);
  const error = isJsonObject(fields) && isJsonObject(fields.error) ? fields.error : {};
  const code = [error.code, error.status, error.type].find((name) => typeof name === "string" && ERROR_NAME.test(name));
  return [code, REQUEST_PART.exec(`${error.param} ${error.message}`)?.[0]].filter((name) => typeof name === "string");
}

function classify(status: number, body: string): FailureCode {
  if (status < 400) return "redirected";
  if (status === 408 || status === 409 || status >= 500) return "unavailable";
  if (status === 401) return "bad_key";
  if ((status === 400 || status === 422) && ABOUT_THE_PROMPT.test(body)) return refusalOf(body) ?? "request_rejected";
  if (status === 402 || QUOTA_SPENT.test(body)) return "quota_spent";
  // OpenAI answers 429 to a request that alone is over the limit per minute. No wait helps it.
  if (status === 429) return /Request too large/.test(body) ? "too_long" : "rate_limited";
  if (status === 404 || status === 405 || status === 410 || UNKNOWN_MODEL.test(body)) return "unknown_model";
  if (status === 413) return "too_long";
  return refusalOf(body) ?? (status === 403 || status === 407 || BAD_KEY.test(body) ? "bad_key" : "request_rejected");
}

function refusalOf(body: string): FailureCode | undefined {
  if (TOO_LONG.test(body)) return "too_long";
  return BLOCKED.test(body) ? "blocked" : undefined;
}

/** The parameter, of those that every call of this pin carries, about which the provider complains. */
function refusedParameter(pin: ModelPin, body: string): string | undefined {
  if (!PARAMETER_REFUSED.test(body) || ABOUT_THE_PROMPT.test(body)) return undefined;
  // Gemini takes topK and complains of top_k.
  const fold = (name: string) => name.replaceAll("_", "").toLowerCase();
  const words = new Set(body.match(/\w+/g)?.map(fold));
  return [...Object.keys(pin.params), ...OWN_PARAMETERS].find((name) => words.has(fold(name)));
}

function headerDelayMs(headers: Headers): number | null {
  const retryAfter = headers.get("retry-after") ?? "";
  const delays = [
    Number(headers.get("retry-after-ms") || Number.NaN),
    Number(retryAfter || Number.NaN) * 1000,
    Date.parse(retryAfter) - Date.now(),
  ];
  const delay = delays.find(Number.isFinite);
  return delay === undefined ? null : Math.max(0, Math.ceil(delay));
}

function bodyDelayMs(body: string): number | null {
  const seconds = /"retryDelay":\s*"(\d{1,9}(\.\d+)?)s"/.exec(body)?.[1];
  return seconds ? Math.ceil(Number(seconds) * 1000) : null;
}
