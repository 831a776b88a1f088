import { type Completion, complete, type ModelCall } from "../../gateway/complete.ts";
import { logCall } from "../../gateway/log-writer.ts";
import { meterCall } from "../../gateway/meter.ts";
import { replayedParams } from "../../gateway/request.ts";
import { flushIfStopping } from "../../gateway/stopping.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { PreparedCall } from "./prepare.ts";

/** A production call: the path that evals take, and then usage and the log. */
export class ProductionCall {
  readonly requestId: string;
  /** The pin being tried, which in the end is the one that served. */
  model = "";
  /** Set when logging is on and the log could not be stored. */
  logFailed = false;
  readonly #tenant: Tenant;
  readonly #prepared: PreparedCall;
  readonly #labels: { tag: string | null; conversation_id: string | null };

  constructor(
    tenant: Tenant,
    requestId: string,
    prepared: PreparedCall,
    labels: { tag: string | null; conversation_id: string | null },
  ) {
    this.#tenant = tenant;
    this.requestId = requestId;
    this.#prepared = prepared;
    this.#labels = labels;
  }

  /** Resolves once the next request would find the log, so that whoever has the whole reply can label or erase it. */
  async run(signal: AbortSignal, onDelta?: ModelCall["onDelta"]): Promise<Completion> {
    const { call, project, isLogged } = this.#prepared;
    const ids = { requestId: this.requestId, projectId: project.id };
    let hasBegun = false;
    const completion = await complete({
      ...call,
      signal,
      admit: async ({ name }) => {
        this.model = name;
        return { responded() {}, release() {} };
      },
      onDelta:
        onDelta &&
        ((delta) => {
          hasBegun = true;
          onDelta(delta);
        }),
    }).catch((error: unknown) => {
      // A provider bills for a reply that was cut short, but never gets to say how much.
      const wasCutShort = hasBegun || (signal.aborted && this.model !== "");
      if (wasCutShort) meterCall(this.#tenant, ids, { served_by: this.model, usage: null, cost_usd: null });
      throw error;
    });
    meterCall(this.#tenant, ids, completion);
    if (isLogged) await this.#log(completion);
    await flushIfStopping(this.#tenant.env);
    return completion;
  }

  async #log({ reply, served_by, usage }: Completion): Promise<void> {
    const { call, project, metadata } = this.#prepared;
    const { messages, tools, max_tokens } = call.request;
    const params = replayedParams({ ...call.request.params, max_tokens });
    const content = { messages, tools, params, metadata, response: reply.message, finish_reason: reply.finish_reason };
    const log = { ...this.#labels, request_id: this.requestId, model: served_by, usage, content };
    this.logFailed = !(await logCall(this.#tenant, project, log));
  }
}
