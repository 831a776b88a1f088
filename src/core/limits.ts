// Every limit that a user can meet, and the platform limits that they follow from. docs/reference/limits.md lists them.

export const KB = 1024;
export const MB = 1024 * KB;
export const DAY_MS = 86_400_000;

// Cloudflare's limits, which the local runtime mostly ignores.

export const PLATFORM = {
  d1BoundParameters: 100,
  d1RowBytes: 2_000_000,
  d1StatementBytes: 100_000,
  d1QueriesPerInvocation: 1000,
  r2MsBetweenWritesToKey: 1000,
  queueMessageBytes: 128_000,
  queueMessagesPerSend: 100,
  queueBytesPerSend: 256_000,
  queueInvocationMs: 15 * 60_000,
  connectionsAwaitingHeaders: 6,
  /** As wrangler.toml asks. */
  subrequests: 100_000,
} as const;

/**
 * What one invocation of a queue consumer may use. This is all that differs under `assay serve`: workerd sets no such
 * limits, and its queue runs one consumer at a time, so every run would wait for the slowest call of one that ended.
 */
export const CONSUMER_LIMITS = {
  cloudflare: {
    connections: PLATFORM.connectionsAwaitingHeaders,
    wallMs: PLATFORM.queueInvocationMs,
    subrequests: PLATFORM.subrequests,
    d1Queries: PLATFORM.d1QueriesPerInvocation,
    runsAtOnce: 32,
  },
  local: { connections: Infinity, wallMs: Infinity, subrequests: Infinity, d1Queries: Infinity, runsAtOnce: Infinity },
} as const;

// Requests

export const MAX_JSON_BODY_BYTES = 1 * MB;
export const MAX_JSON_DEPTH = 64;
/** Parsed and validated, a value takes over 100 bytes however short its text is. */
export const MAX_JSON_VALUES = 500_000;
export const MAX_CHAT_MESSAGES = 20_000;
export const MAX_PAGE_SIZE = 1000;
/** A page of any list ends before its rows take more than this. */
export const MAX_LIST_PAGE_BYTES = 8 * MB;
export const MAX_WAIT_SECONDS = 30;
export const MAX_NAME_LENGTH = 200;
export const IDEMPOTENCY_KEY_MS = 24 * 3_600_000;
/** How old a key may be for a read, and a key or a setting for a chat call. */
export const SETTINGS_CACHE_MS = 10_000;
export const HEALTH_CACHE_MS = 5000;
/** Per key and isolate. A key may spend ten seconds' worth at once. */
export const REQUESTS_PER_SECOND = { read: 20_000, write: 2000 } as const;
export const RATE_BURST_SECONDS = 10;

// Projects

export const MAX_PII_TERMS = 1000;
/** Under `retention_days`. Each minute, `projectsPerMinute` projects take one step of each kind. */
export const RETENTION = {
  mostDays: 3650,
  furtherDaysOfResults: 90,
  projectsPerMinute: 3,
  logsPerStep: 2000,
  runsPerStep: 50,
  usageRowsPerStep: 20_000,
} as const;

// Gateway and logs

export const MAX_IMPORT_ROWS = 1000;
/** Parsed and validated, a body takes several times its size of an isolate's 128 MB. */
export const MAX_IMPORT_BODY_BYTES = 16 * MB;
/** What `each_turn` may make of one call, and an export of traces may hold. */
export const MAX_IMPORT_LOGS = 20_000;
export const MAX_IMPORT_TURN_BYTES = 64 * MB;
/** Leaves room within `MAX_NAME_LENGTH` for a turn's suffix. */
export const MAX_REQUEST_ID_LENGTH = 190;
/** A page of logs ends with the one that takes its text past this. */
export const MAX_LOG_PAGE_BYTES = 8 * MB;
/** Room for a few inline images. Redacted and translated, a body takes several times its size in memory. */
export const MAX_CHAT_BODY_BYTES = 8 * MB;
/** A row is under 500 bytes, so this many fit in D1's 2 MB for a bound value. */
export const MAX_UNSAVED_USAGE_ROWS = 4000;
export const MAX_POLICY_MODELS = 8;
/** A pin's `params`, as JSON. Every run that uses the pin freezes a copy. */
export const MAX_MODEL_PARAMS_BYTES = 16 * KB;
export const DEFAULT_SILENCE_SECONDS = 120;
export const MAX_CALL_SECONDS = 600;
/** Text, reasoning and tool arguments together: about twice what 128,000 tokens come to. */
export const MAX_REPLY_CHARS = 1_000_000;
/** On the wire, where each token comes wrapped in some 300 bytes of JSON. */
export const MAX_REPLY_WIRE_BYTES = 64 * MB;
export const MAX_REPLY_EVENT_CHARS = 4_000_000;
/** In base64, about 1,400 vectors of 3,072 numbers. */
export const MAX_EMBEDDINGS_CHARS = 24_000_000;
export const MAX_EMBEDDING_INPUTS = 2048;
export const MAX_ERROR_DETAIL_CHARS = 2000;

// Datasets and templates

export const MAX_CASES = 100_000;
export const MAX_CASE_BYTES = 1 * MB;
export const MAX_CASE_ASSERTIONS = 20;
export const MAX_CASE_ID_LENGTH = 200;
/** This and the next are the size of an Excel sheet, all of which an export may hold. */
export const MAX_COLUMNS = 2 ** 14;
export const MAX_EMPTY_ROWS = 2 ** 20;
/** Reading stops after this many faulty lines. */
export const MAX_FAULTS = 20;
/** The most names of variables, or of ignored fields, that an upload reports. */
export const MAX_REPORTED_NAMES = 100;
/** Cloudflare refuses a request body of over 100 MB on its smaller plans. */
export const MAX_DATASET_BYTES = 95 * MB;
/** A table grows when it is stored, because every case repeats the column names. */
export const MAX_DATASET_STORED_BYTES = 256 * MB;
/** How much of a file is held in memory in case the form's other fields follow it. */
export const MAX_UPLOAD_BUFFER_BYTES = 16 * MB;
/** The CLI or the browser unpacks a workbook in memory. */
export const MAX_WORKBOOK_BYTES = 4 * MB;
export const MAX_UPLOAD_MS = 60 * 60_000;
export const MAX_FORM_FIELD_BYTES = 16 * KB;
/** A block is closed when it reaches either. */
export const DATASET_BLOCK = { cases: 1000, characters: 1 * MB } as const;
export const MAX_CASE_PAGE_BLOCKS = 4;
export const MAX_TEMPLATE_BYTES = 0.5 * MB;
export const MAX_TEMPLATE_MESSAGES = 200;

// Criteria

/** Of a judge's prompt, a rubric or an arm's system prompt, in characters. */
export const MAX_INSTRUCTIONS_LENGTH = 100_000;
export const MAX_LABELS_PER_CALL = 1000;
export const MAX_CRITIQUE_LENGTH = 4000;
export const MAX_LABEL_BODY_BYTES = 8 * MB;
export const DEFAULT_MARGIN = 0.05;
export const DEFAULT_DISAGREEMENT = 0.2;

// Runs

export const MAX_SAMPLES = 100_000;
/** Samples × arms. */
export const MAX_ANSWERS = 200_000;
export const MAX_CANDIDATES = 8;
export const MAX_CRITERIA = 8;
export const MAX_METRICS = 8;
export const MAX_SUPPLIED_SCORES = 16;
export const MAX_REPEATS = 20;
export const MAX_SLICE_KEYS = 3;
export const MAX_SLICE_VALUES = 50;
/** Slices × arms × scores. Their counts share one D1 row with the run's spec. */
export const MAX_SLICE_SCORES = 2000;
/** For how long a run that missed its gate makes the next of its plan a retry. */
export const RETRY_WINDOW_DAYS = 7;
export const DEFAULT_LOG_SAMPLES = 1000;
export const DEFAULT_CONCURRENCY = 16;
export const MAX_CONCURRENCY = 256;
/** The output limit where nobody set one. It has to hold a model's reasoning as well as its answer. */
export const DEFAULT_OUTPUT_TOKENS = 32_000;
export const MAX_OUTPUT_TOKENS = 200_000;
/** Per workspace. */
export const MAX_RUNNING_RUNS = 100;
/** The frozen run shares one D1 row with its results and its list of blocks. */
export const MAX_RUN_SETTINGS_BYTES = 512 * KB;
/** Of all of a run's samples, with their templates rendered. */
export const MAX_RUN_SAMPLE_BYTES = 1024 * MB;
/** A page of samples ends with the one that takes its content past this. */
export const MAX_SAMPLE_PAGE_BYTES = 8 * MB;
/** How long a failed run that does not keep its content can still be resumed. */
export const RESUME_WINDOW_DAYS = 7;
/** `reuse` reads up to `runs` of a project's `recentRuns`, of the last `days`. Each of its own calls takes some memory. */
export const REUSE = {
  days: 7,
  runs: 20,
  recentRuns: 2000,
  leastSamplesRead: 10_000,
  samplesReadPerSample: 10,
  mostSamplesRead: 300_000,
  calls: 100_000,
} as const;

// Spot checks

/** In prompts. */
export const MIN_SPOT_CHECK = 20;
export const DEFAULT_SPOT_CHECK = 100;
/** Prompts × arms, over all the spot checks of one score. A draw is one D1 row. */
export const MAX_SPOT_CHECK_ANSWERS = 5000;
export const MAX_SPOT_CHECK_ROUNDS = 10;
/** For how long an item that was dealt to one labeller is kept from the others. */
export const DEAL_MS = 10 * 60_000;

// Monitors

/** Per workspace. */
export const MAX_MONITORS = 100;
export const MAX_PERIOD_DAYS = 31;
/** With fewer, a period stays open. */
export const MIN_PERIOD_LOGS = 20;
/** After this many, a monitor without traffic is broken, and a pass has expired. */
export const SILENT_PERIODS = 3;
/** For how many minutes a period that storage or `MAX_RUNNING_RUNS` holds up is tried. */
export const MAX_FAILED_WAKES = 10;
/** Periods kept, per monitor. */
export const MONITOR_HISTORY = 1000;
/** In the whole deployment. A monitor takes about 20 of the cron's 1,000 queries, and a webhook 4. */
export const MONITORS_PER_MINUTE = 20;
export const WEBHOOKS_PER_MINUTE = 20;
export const WEBHOOK_TIMEOUT_MS = 15_000;
export const MAX_WEBHOOK_BACKOFF_MS = 3_600_000;
/** Per monitor. Beyond it, the oldest is dropped. */
export const MAX_WAITING_ALERTS = 1000;

// Audit log and evidence

/** The log is drained, listed and rehashed in pages. SQLite in a Durable Object holds a value of 2 MB at most. */
export const AUDIT_PAGE_ROWS = 1000;
export const AUDIT_PAGE_BYTES = 1 * MB;
/** A verification stops once it has found this many faulty rows. */
export const MAX_AUDIT_PROBLEMS = 100;
/** How long a new row may wait for a checkpoint, unless an export or a verification makes one sooner. */
export const CHECKPOINT_DELAY_MS = 10_000;

// Suites and reports

export const MAX_SUITE_MODELS = MAX_CANDIDATES + 1;
/** Publishing checks each with up to 40 queries, of the 1,000 that an invocation may make. */
export const MAX_SUITES_PER_TEMPLATE = 20;
/** Of each text that a report quotes from a failed sample, in characters. */
export const MAX_EXCERPT_LENGTH = 1500;
export const MAX_COMMENT_LENGTH = 2000;
/** Of the suites that one promotion affects, and their judged metrics, together. Each takes up to 7 queries. */
export const MAX_PROMOTION_CHECKS = 120;
export const MAX_OVERRIDE_LENGTH = 500;
export const MAX_REJECTIONS_SHOWN = 20;
/** A pass of `auto` speaks for its first model only if that gave this share of the answers that counted. */
export const MIN_SHARE_OF_AUTO = 0.95;
