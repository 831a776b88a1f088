import { isJsonObject, parseJson } from "../core/answers/values.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import { CALLERS_CHOICE } from "./request.ts";

/** From the most hopeful to the least. */
const KINDS = ["rate_limited", "transient", "rejected", "fatal"] as const;

/** `fatal` hits every call and no retry can mend it. `rejected` concerns this request alone. */
export type FailureKind = (typeof KINDS)[number];

const FAILURES = {
  rate_limited: ["rate_limited", "is over its rate limit", "Send fewer calls at once"],

  unavailable: ["transient", "failed at its provider", "Retry later"],
  unreachable: ["transient", "could not be reached, or dropped the connection", "Retry, and check its base_url"],
  timeout: ["transient", "timed out", "Retry, and raise its timeout_seconds if it needs longer to start"],
  malformed_reply: ["transient", "sent a reply that cannot be read", "Retry, and check its provider and base_url"],
  incomplete_reply: [
    "transient",
    "ended its reply without a finish reason",
    "Retry, and check its provider and base_url",
  ],

  too_long: ["rejected", "found the request too long", "Shorten the prompt or lower the output limit"],
  prompt_truncated: [
    "rejected",
    "read only part of the prompt",
    "Raise the server's context length, which for Ollama is OLLAMA_CONTEXT_LENGTH, or shorten the prompt",
  ],
  blocked: ["rejected", "blocked the request under its provider's content policy", "Change the prompt"],
  request_rejected: ["rejected", "refused the request", "Check its messages, tools and parameters"],
  runaway_reply: [
    "rejected",
    "kept repeating itself, or ran on",
    "Set an output limit to let it run, or change the prompt",
  ],
  reply_too_large: ["rejected", "sent a reply over the size limit", "Lower the output limit"],
  too_many_vectors: ["rejected", "sent embeddings over the size limit", "Send fewer inputs in one call"],

  missing_key: ["fatal", "has no API key for its provider", "Pin it again with an api_key"],
  bad_key: ["fatal", "was denied access by its provider", "Pin it again with a valid api_key"],
  quota_spent: ["fatal", "has spent its quota or credit", "Add credit or raise the quota at the provider"],
  unknown_model: ["fatal", "is unknown to its provider", "Check its upstream_model and base_url"],
  redirected: ["fatal", "answered with a redirect, which is never followed", "Set its base_url to the final address"],
  location_refused: [
    "fatal",
    "is not served in the country that Assay calls from",
    "Run Assay, or point its base_url, where the provider serves",
  ],
  untrusted_certificate: [
    "fatal",
    "has a TLS certificate that is not trusted",
    "Check that it is current and names the host. For a private authority, start assay serve with SSL_CERT_FILE",
  ],
  parameter_refused: [
    "fatal",
    "refused a parameter",
    "Change it, or set it to null in the model's params, which leaves it out",
  ],
} as const satisfies Record<string, [FailureKind, cause: string, remedy: string]>;

export type FailureCode = keyof typeof FAILURES;

export interface Circumstances {
  /** A few words of Assay's own, such as the HTTP status. */
  note?: string;
  detail?: string | null;
  retryAfterMs?: number | null;
  /** In place of the usual one. */
  remedy?: string;
}

/** A failed call to a model. The message is free of the provider's text, so it may be stored anywhere. */
export class ProviderError extends Error {
  override readonly name = "ProviderError";
  readonly kind: FailureKind;
  readonly code: FailureCode;
  readonly model: string;
  readonly retryAfterMs: number | null;
  /** What the provider said. It may quote the prompt, so it is content. */
  readonly detail: string | null;

  constructor(code: FailureCode, model: string, circumstances: Circumstances = {}) {
    const [kind, cause, usualRemedy] = FAILURES[code];
    const { note, detail = null, retryAfterMs = null, remedy = usualRemedy } = circumstances;
    super(`The model ${model} ${cause}${note ? ` (${note})` : ""}. ${remedy}.`);
    this.kind = kind;
    this.code = code;
    this.model = model;
    this.retryAfterMs = retryAfterMs;
    this.detail = detail;
  }
}

/** The failure that stands for a whole route: the one that a retry is likeliest, and then soonest, to mend. */
export function mostHopeful(failures: ProviderError[]): ProviderError {
  const rank = ({ kind }: ProviderError) => KINDS.indexOf(kind);
  const order = (a: ProviderError, b: ProviderError) =>
    rank(a) - rank(b) || (a.retryAfterMs ?? 0) - (b.retryAfterMs ?? 0);
  return failures.reduce((best, failure) => (order(failure, best) < 0 ? failure : best));
}

// Providers share HTTP's statuses but not their meanings: a spent quota is a 429, a 402 or a 400, and Gemini's bad key
// is a 400. So their error bodies are searched for the codes, and failing those the phrases, that tell them apart.

const QUOTA_SPENT =
  /insufficient_quota|billing_(error|hard_limit_reached|not_active)|_spend_limit_reached|credit balance is too low|specified (workspace )?API usage limits|"quotaId":\s*"\w*PerDay/;
const BAD_KEY = /API_KEY_INVALID|API key (not valid|expired)|invalid_api_key|FAILED_PRECONDITION|organization_on_hold/;
const LOCATION_REFUSED =
  /unsupported_country|location is not supported|not (available|supported) in your (country|region|location)|"Request not allowed"/i;
const UNKNOWN_MODEL =
  /model_not_found|model_decommissioned|invalid[_ ]model\b|not a valid model|no such model|unexpected model name/i;
const TOO_LONG =
  /context[_ ](length|window|size|limit)|prompt is too long|input token count|request[_ ]too[_ ]large|string_above_max_length/i;
const BLOCKED = /content[_ ](filter|policy|management)|invalid_prompt|moderation|flagged/i;
const NOT_TAKEN = /unsupported|not support|unknown|unrecognized|unexpected|not permitted|not enabled|deprecated/i;
const BAD_VALUE = /invalid (value|type)|must be|should be|too large|maximum|range/i;
const OUTPUT_LIMIT = /max\w{0,12}tokens|in the completion|output tokens|request too large/i;

/** Refusals that a field of the pin mends. */
const PIN_REMEDIES = [
  {
    note: "stream",
    remedy: "Pin it again with stream: false",
    pattern:
      /verified to stream|"param":\s*"stream"|\bstream(ing)?\W{0,3}(mode )?(is )?(not supported|unsupported)|not support stream/i,
  },
  {
    note: "tools",
    remedy: 'Pin it again with api: "responses"',
    pattern: /(use|only supported in) (the )?(\/?v1\/responses|Responses API)/i,
  },
];

/** Such an error is about this request, and may quote a prompt that holds any of the words above. */
const ABOUT_THE_PROMPT = /\b(messages|contents|tools)(\.\d|\[\d|\\?['"`])|\binput\[\d/;

const ERROR_NAME = /^[a-z]{1,20}(_[a-z]{1,20}){1,5}$/i;
const REQUEST_PART = /\b(messages|input|contents|tools)(\.\d{1,4}\b|\[\d{1,4}\])/;

/** Parameters that Assay itself adds to every call. */
const OWN_PARAMETERS = ["max_tokens", "max_completion_tokens", "max_output_tokens", "stream_options"];

/** The statuses for which errors inside a stream stand. Gemini and OpenRouter give theirs as `code`. */
const STATUS_BY_TYPE = new Map<unknown, number>([
  ["invalid_request_error", 400],
  ["invalid_prompt", 400],
  ["context_length_exceeded", 400],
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

/** The pin that was called, and the parameters that it was sent. */
export interface Sent {
  pin: ModelPin;
  params: Record<string, unknown>;
}

export function diagnoseResponse(sent: Sent, { status, headers }: Response, body: string): Diagnosis {
  return diagnose(sent, status, body, `HTTP ${status}`, headerDelayMs(headers));
}

/** For an error that arrives as an event, after a 200. */
export function diagnoseEvent(sent: Sent, error: { code?: unknown; type?: unknown }): Diagnosis {
  const { code, type } = error;
  const isStatus = typeof code === "number" && code >= 400 && code < 600;
  const status = isStatus ? code : (STATUS_BY_TYPE.get(code) ?? STATUS_BY_TYPE.get(type) ?? 500);
  return diagnose(sent, status, JSON.stringify(error), "an error in its stream", null);
}

function diagnose(sent: Sent, status: number, detail: string, note: string, delayMs: number | null): Diagnosis {
  const code = classify(status, detail);
  const mendable =
    status < 500 &&
    !ABOUT_THE_PROMPT.test(String(errorIn(detail).message ?? detail)) &&
    PIN_REMEDIES.find(({ pattern }) => pattern.test(detail));
  if (mendable)
    return { code: "parameter_refused", note: `${mendable.note}, ${note}`, remedy: mendable.remedy, detail };
  const parameter = code === "request_rejected" && refusedParameter(sent, detail);
  if (parameter) return { code: "parameter_refused", note: `${parameter}, ${note}`, detail };
  const cause = code === "request_rejected" ? namedCause(detail) : [];
  return { code, note: [note, ...cause].join(", "), detail, retryAfterMs: delayMs ?? bodyDelayMs(detail) };
}

function errorIn(body: string): Record<string, unknown> {
  const fields = parseJson(body);
  return isJsonObject(fields) && isJsonObject(fields.error) ? fields.error : {};
}

/** The provider's own error code, and the part of the request that it blames. Both are names, never the prompt's text. */
function namedCause(body: string): string[] {
  const error = errorIn(body);
  const code = [error.code, error.status, error.type].find((name) => typeof name === "string" && ERROR_NAME.test(name));
  return [code, REQUEST_PART.exec(`${error.param} ${error.message}`)?.[0]].filter((name) => typeof name === "string");
}

function classify(status: number, body: string): FailureCode {
  if (status < 400) return "redirected";
  // Cloudflare answers so for a server whose certificate it does not trust.
  if (status === 526) return "untrusted_certificate";
  if (status === 408 || status === 409 || status >= 500) return "unavailable";
  if (status === 401) return "bad_key";
  if ((status === 400 || status === 422) && ABOUT_THE_PROMPT.test(body)) return refusalOf(body) ?? "request_rejected";
  if (status === 451 || LOCATION_REFUSED.test(body)) return "location_refused";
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

/**
 * The parameter about which the provider complains, if other calls would fail for it too: one that every call of the pin
 * carries, or one of this call's that the model does not take at all.
 */
function refusedParameter({ pin, params }: Sent, body: string): string | undefined {
  const isNotTaken = NOT_TAKEN.test(body);
  if (!(isNotTaken || BAD_VALUE.test(body)) || ABOUT_THE_PROMPT.test(body)) return undefined;
  // Gemini takes topK and complains of top_k, and the Responses API calls reasoning_effort reasoning.effort.
  const fold = (name: string) => name.replaceAll(/[_.]/g, "").toLowerCase();
  const words = new Set([...(body.match(/\w+/g) ?? []), ...(body.match(/reasoning\.effort/) ?? [])].map(fold));
  const pinned = Object.keys(pin.params).filter((name) => pin.params[name] !== null);
  // A fault in one call's schema is that call's own.
  const callers =
    isNotTaken && !/schema/i.test(body) ? Object.keys(params).filter((name) => CALLERS_CHOICE.has(name)) : [];
  return [...pinned, ...callers, ...OWN_PARAMETERS].find((name) => words.has(fold(name)));
}

/** Whether a lower output limit than the one that was sent might be accepted. */
export function blamesOutputLimit({ kind, code, detail }: ProviderError, limit: number): boolean {
  if (!detail || (kind !== "rejected" && code !== "parameter_refused")) return false;
  return detail.includes(String(limit)) || (OUTPUT_LIMIT.test(detail) && !/unsupported parameter/i.test(detail));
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
