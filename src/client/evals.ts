import type { DryRun, Evidence, Gate, NewRun, Run } from "./api.generated.ts";
import { datasets } from "./datasets.ts";
import type { BodyOf, QueryOf } from "./route-types.ts";
import type { Routes } from "./routes.ts";
import { reports, suiteRuns, suites } from "./suites.ts";
import { longPoll, type StartOptions, startingOnce, type WaitOptions } from "./waiting.ts";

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
