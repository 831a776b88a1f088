import type { Criterion } from "./api.generated.ts";
import type { BodyOf } from "./route-types.ts";
import type { Routes } from "./routes.ts";
import { longPoll, type WaitOptions } from "./waiting.ts";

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
