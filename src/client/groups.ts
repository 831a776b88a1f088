// The groups of methods, such as `client.evals.datasets`, for the routes that most programs use.

import type {
  Case,
  Criterion,
  DryRun,
  Evidence,
  Gate,
  Monitor,
  NewMonitor,
  NewRun,
  NewSuite,
  Report,
  Run,
  Suite,
  SuiteRun,
} from "./api.generated.ts";
import type { BodyOf, QueryOf, Routes } from "./routes.ts";
import type { CallOptions } from "./transport.ts";

/** Thresholds to add to the run's own, and the one arm to decide for. */
export type GateQuestion = Omit<QueryOf<"get", "/v1/evals/{id}/gate">, "format" | "wait">;

type RunRequest = Omit<NewRun, "dry_run">;

export function evals(api: Routes) {
  return {
    datasets: datasets(api),
    suites: suites(api),
    runs: suiteRuns(api),
    reports: reports(api),

    /** Starts a run, and does not wait for it. */
    create: (body: RunRequest, options: StartOptions = {}) =>
      api.post("/v1/evals", { body, ...startingOnce(options) }) as Promise<Run>,

    /** Checks a run and estimates its size and cost. Nothing starts. */
    dryRun: (body: RunRequest) => api.post("/v1/evals", { body: { ...body, dry_run: true } }) as Promise<DryRun>,

    get: (id: string): Promise<Run> => api.get("/v1/evals/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals">) => api.list("/v1/evals", { query }),

    /** Resolves when the run has ended in any way: look at its `status`. */
    wait: (id: string, options: WaitOptions<Run> = {}): Promise<Run> =>
      longPoll(
        (wait) => api.get("/v1/evals/{id}", { params: { id }, query: { wait }, signal: options.signal }),
        ({ status }) => status === "RUNNING",
        options,
      ),

    cancel: (id: string): Promise<Run> => api.post("/v1/evals/{id}/cancel", { params: { id } }),

    /** Removes a run that has ended, with its reports and spot checks. It still counts as a try. */
    delete: (id: string) => api.delete("/v1/evals/{id}", { params: { id } }),

    resume: (id: string, body?: BodyOf<"post", "/v1/evals/{id}/resume">): Promise<Run> =>
      api.post("/v1/evals/{id}/resume", { params: { id }, body }),

    samples: (id: string, query?: QueryOf<"get", "/v1/evals/{id}/samples">) =>
      api.list("/v1/evals/{id}/samples", { params: { id }, query }),

    /** Waits for the run to end, and gives the decision. One that is no pass is a result too: look at `pass`. */
    gate: (id: string, question: GateQuestion = {}, options: WaitOptions<Gate> = {}): Promise<Gate> =>
      longPoll(
        (wait) =>
          api.get("/v1/evals/{id}/gate", { params: { id }, query: { ...question, wait }, signal: options.signal }),
        ({ decision }) => decision === "pending",
        options,
      ),

    /** The decision as it stands, for a pull request or a CI server. */
    async gateText(id: string, format: "markdown" | "junit", question: GateQuestion = {}): Promise<string> {
      return (await api.raw("get", "/v1/evals/{id}/gate", { params: { id }, query: { ...question, format } })).text();
    },

    /** Holds the whole bundle in memory. `raw` streams a large one. */
    evidence: (id: string, query?: QueryOf<"get", "/v1/evals/{id}/evidence">): Promise<Evidence> =>
      api.get("/v1/evals/{id}/evidence", { params: { id }, query }),
  };
}

export interface DatasetUpload {
  /** JSONL, JSON, CSV or TSV. In Node, `fs.openAsBlob(path)` streams it from the disk. */
  file: Blob;
  /** Default: the name of a `File`. */
  filename?: string;
  id?: string;
  name?: string;
  project_id?: string;
  tag?: string;
  /** For a field of a case, the column that holds it. `header` names the columns of a table that has no header. */
  columns?: Partial<Record<Exclude<keyof Case, "outputs" | "metadata">, string | null>> & {
    outputs?: string[] | string | null;
    metadata?: string[] | string | null;
    header?: string[] | true;
  };
}

function datasets(api: Routes) {
  return {
    upload({ file, filename, columns, project_id = "prj_default", ...fields }: DatasetUpload, options?: CallOptions) {
      const body = new FormData();
      for (const [name, value] of Object.entries({ ...fields, project_id, columns: JSON.stringify(columns) })) {
        if (value !== undefined) body.set(name, value);
      }
      // Last, because the server stores a large file as it arrives.
      body.set("file", file, filename ?? (file instanceof File ? file.name : "cases"));
      return api.post("/v1/evals/datasets", { body, ...options });
    },

    get: (id: string) => api.get("/v1/evals/datasets/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/datasets">) => api.list("/v1/evals/datasets", { query }),

    cases: (id: string) => api.list("/v1/evals/datasets/{id}/cases", { params: { id } }),
  };
}

type SuiteRunRequest = BodyOf<"post", "/v1/evals/suites/{id}/runs"> & { suite_id: string };
type ReportQuestion = Omit<QueryOf<"get", "/v1/evals/reports/{id}">, "format">;

function suites(api: Routes) {
  return {
    create: (body: NewSuite): Promise<Suite> => api.post("/v1/evals/suites", { body }),

    get: (id: string): Promise<Suite> => api.get("/v1/evals/suites/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/suites">) => api.list("/v1/evals/suites", { query }),
  };
}

/** A suite's run is an ordinary run too: its id works with `evals.gate`, `evals.samples` and `evals.evidence`. */
function suiteRuns(api: Routes) {
  return {
    /** Starts a run of a suite, and does not wait for it. */
    create: ({ suite_id: id, ...body }: SuiteRunRequest, options: StartOptions = {}): Promise<SuiteRun> =>
      api.post("/v1/evals/suites/{id}/runs", { params: { id }, body, ...startingOnce(options) }),

    get: (id: string): Promise<SuiteRun> => api.get("/v1/evals/runs/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/evals/runs">) => api.list("/v1/evals/runs", { query }),

    /** Resolves when the run has ended in any way: look at its `status`. */
    wait: (id: string, options: WaitOptions<SuiteRun> = {}): Promise<SuiteRun> =>
      longPoll(
        (wait) => api.get("/v1/evals/runs/{id}", { params: { id }, query: { wait }, signal: options.signal }),
        ({ status }) => status === "running",
        options,
      ),
  };
}

function reports(api: Routes) {
  return {
    /** Makes the report of a suite's completed run. */
    create: (runId: string): Promise<Report> => api.post("/v1/evals/runs/{id}/report", { params: { id: runId } }),

    get: (id: string, query?: ReportQuestion): Promise<Report> =>
      api.get("/v1/evals/reports/{id}", { params: { id }, query }),

    async pdf(id: string, query?: ReportQuestion): Promise<Uint8Array> {
      const request = { params: { id }, query: { ...query, format: "pdf" as const } };
      return new Uint8Array(await (await api.raw("get", "/v1/evals/reports/{id}", request)).arrayBuffer());
    },
  };
}

export function criteria(api: Routes) {
  return {
    create: (body: BodyOf<"post", "/v1/criteria">): Promise<Criterion> => api.post("/v1/criteria", { body }),

    get: (id: string): Promise<Criterion> => api.get("/v1/criteria/{id}", { params: { id } }),

    label: (id: string, labels: BodyOf<"post", "/v1/criteria/{id}/labels">["labels"]) =>
      api.post("/v1/criteria/{id}/labels", { params: { id }, body: { labels } }),

    /** Starts a calibration, and does not wait for it. */
    calibrate: (id: string, body?: BodyOf<"post", "/v1/criteria/{id}/calibrate">): Promise<Criterion> =>
      api.post("/v1/criteria/{id}/calibrate", { params: { id }, body }),

    /** Resolves when no calibration is running: look at `trust` and `calibration_error`. */
    wait: (id: string, options: WaitOptions<Criterion> = {}): Promise<Criterion> =>
      longPoll(
        (wait) => api.get("/v1/criteria/{id}", { params: { id }, query: { wait }, signal: options.signal }),
        ({ calibrating }) => calibrating,
        options,
      ),
  };
}

export function monitors(api: Routes) {
  return {
    create: (body: NewMonitor): Promise<Monitor> => api.post("/v1/monitors", { body }),

    get: (id: string): Promise<Monitor> => api.get("/v1/monitors/{id}", { params: { id } }),

    list: (query?: QueryOf<"get", "/v1/monitors">) => api.list("/v1/monitors", { query }),

    update: (id: string, body: BodyOf<"patch", "/v1/monitors/{id}">): Promise<Monitor> =>
      api.patch("/v1/monitors/{id}", { params: { id }, body }),

    delete: (id: string) => api.delete("/v1/monitors/{id}", { params: { id } }),

    /** Ends the period now, and resolves when its run has been decided: look at `state` and `waiting_logs`. */
    async check(id: string, options: WaitOptions<Monitor> = {}): Promise<Monitor> {
      await api.post("/v1/monitors/{id}/check", { params: { id }, signal: options.signal });
      return longPoll(
        (wait) => api.get("/v1/monitors/{id}", { params: { id }, query: { wait }, signal: options.signal }),
        ({ running_run_id }) => running_run_id !== null,
        options,
      );
    },

    /** Its periods, newest first. */
    runs: (id: string) => api.list("/v1/monitors/{id}/runs", { params: { id } }),
  };
}

export interface WaitOptions<T> {
  /** Ends the wait, but not the work. `AbortSignal.timeout(ms)` makes it a time limit. */
  signal?: AbortSignal;
  /** Called with each state seen, a few times a second. */
  onProgress?(state: T): void;
}

/** The server holds each reply for this many seconds, or until the work ends. */
const HOLD_SECONDS = { quiet: 30, watched: 0.25 };

async function longPoll<T>(
  ask: (wait: number) => Promise<T>,
  isBusy: (state: T) => boolean,
  { onProgress }: WaitOptions<T>,
): Promise<T> {
  for (;;) {
    const state = await ask(onProgress ? HOLD_SECONDS.watched : HOLD_SECONDS.quiet);
    onProgress?.(state);
    if (!isBusy(state)) return state;
  }
}

export interface StartOptions {
  signal?: AbortSignal;
  /** Default: a new one, which makes the client's own retries safe. Give one to make yours safe too. */
  idempotencyKey?: string;
}

function startingOnce({ signal, idempotencyKey }: StartOptions) {
  // `randomUUID` is missing from pages served over plain HTTP.
  const key = idempotencyKey ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  return { signal, headers: { "idempotency-key": key } };
}
