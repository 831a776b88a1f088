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
  reply_too_large: ["rejected", "sent a reply over the size limit", "Lower the output limit"],

  missing_key: ["fatal", "has no API key for its provider", "Pin it again with an api_key"],
  bad_key: ["fatal", "was denied access by its provider", "Pin it again with a valid api_key"],
  quota_spent: ["fatal", "has spent its quota or credit", "Add credit or raise the quota at the provider"],
  unknown_model: ["fatal", "is unknown to its provider", "Check its upstream_model and base_url"],
  redirected: ["fatal", "answered with a redirect, which is never followed", "Set its base_url to the final address"],
  parameter_refused: ["fatal", "refused a parameter", "Change it in the model's params or in the request"],
} as const satisfies Record<string, [FailureKind, cause: string, remedy: string]>;

export type FailureCode = keyof typeof FAILURES;

export interface Circumstances {
  /** A few words of Assay's own, such as the HTTP status. */
  note?: string;
  detail?: string | null;
  retryAfterMs?: number | null;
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

  constructor(code: FailureCode, model: string, { note, detail = null, retryAfterMs = null }: Circumstances = {}) {
    const [kind, cause, remedy] = FAILURES[code];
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
