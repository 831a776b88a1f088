import type { ModelPin } from "../../core/run/model-pin.ts";
import { type Completion, complete, type ModelCall } from "../../gateway/complete.ts";
import { ProviderError } from "../../gateway/provider-error.ts";
import type { RunError } from "../../platform/schema/runs.ts";
import type { Semaphore } from "../concurrency.ts";
import { Signal } from "../concurrency.ts";
import { addSpend, type Failure, type Spending } from "../protocol.ts";
import { ModelSlots } from "./model-slots.ts";

const MAX_TRIES = 6;
/** A timeout has already cost minutes, so it uses up this many tries. */
const TRIES_PER_TIMEOUT = 2;
const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const MAX_RATE_LIMIT_WAIT_MS = 10 * 60_000;
/** This many calls that fail for good, with no success on their route since they first failed, are an outage. */
const OUTAGE_CALLS = 10;

/** Thrown into a task that must stop without an outcome. The task goes back to the coordinator. */
export const WITHDRAWN = new Error("The task was withdrawn.");

interface Answered extends Completion {
  /** A later model of the route answered because an earlier one was overloaded or down. */
  fell_back: boolean;
}

export type CallResult = Answered | { failure: Failure; detail: string | null };

interface RouteHealth {
  successes: number;
  givenUp: number;
}

interface Setup extends Pick<ModelCall, "credentials" | "redaction"> {
  pins: ModelPin[];
  connections: Semaphore;
}

/** Makes a run's calls through the gateway, with the engine's retries, and keeps count of what they cost. */
export class ModelCaller {
  /** By model. */
  readonly slots: Map<string, ModelSlots>;
  /** A fault that no retry can mend. */
  fault: RunError | null = null;
  isHalted = false;
  /** Called when there is a new fault, or a model needs slots. */
  onChange = () => {};
  readonly #setup: Setup;
  readonly #aborter = new AbortController();
  readonly #halted = new Signal();
  readonly #health = new Map<string[], RouteHealth>();
  #spending: Spending = new Map();
  #averageLatencyMs = 0;
  #answeredAt = Date.now();

  constructor(setup: Setup) {
    this.#setup = setup;
    this.slots = new Map(setup.pins.map(({ name }) => [name, new ModelSlots(setup.connections)]));
  }

  /** How long calls take lately. Before the first answer, or while they hang, that is the time without one. */
  get latencyMs(): number {
    return Math.max(this.#averageLatencyMs, Date.now() - this.#answeredAt);
  }

  get needsSlots(): boolean {
    for (const slots of this.slots.values()) if (slots.needsFirstGrant) return true;
    return false;
  }

  grant(granted: Map<string, number>): void {
    for (const [model, slots] of this.slots) slots.granted = granted.get(model) ?? 0;
  }

  /** What was spent since this was last called. */
  takeSpending(): Spending {
    const spending = this.#spending;
    this.#spending = new Map();
    return spending;
  }

  /** Starts no more calls, and lets those in flight finish. */
  halt(): void {
    this.isHalted = true;
    for (const slots of this.slots.values()) slots.close(WITHDRAWN);
    this.#halted.notify();
  }

  abort(): void {
    this.halt();
    this.#aborter.abort(WITHDRAWN);
  }

  async call(names: string[], request: ModelCall["request"]): Promise<CallResult> {
    const { credentials, redaction, pins } = this.#setup;
    const route = names.flatMap((name) => pins.find((pin) => pin.name === name) ?? []);
    const call = { route, credentials, redaction, request, signal: this.#aborter.signal, admit: this.#admit };
    const health = this.#health.get(names) ?? { successes: 0, givenUp: 0 };
    this.#health.set(names, health);
    let [tries, rateLimits, waitedMs] = [0, 0, 0];
    let successesAtFirstFailure: number | undefined;
    for (;;) {
      let error: ProviderError;
      try {
        const completion = this.#account(await complete(call), health);
        return { ...completion, fell_back: completion.served_by !== names[0] };
      } catch (thrown) {
        if (!(thrown instanceof ProviderError)) throw thrown;
        error = thrown;
      }
      if (error.kind === "fatal") this.#endRun(error.code, error.message);
      if (error.kind === "rejected") return failed(error, false);
      successesAtFirstFailure ??= health.successes;
      if (error.kind === "rate_limited") this.slots.get(error.model)?.backOff();
      else tries += error.code === "timeout" ? TRIES_PER_TIMEOUT : 1;
      if (tries >= MAX_TRIES) {
        const isOutage = health.successes === successesAtFirstFailure && ++health.givenUp >= OUTAGE_CALLS;
        if (isOutage) this.#endRun("provider_unavailable", `The provider has stayed down. ${error.message}`);
        return failed(error, true);
      }
      const waitMs = Math.max(error.retryAfterMs ?? 0, backoffMs(error.kind === "rate_limited" ? ++rateLimits : tries));
      waitedMs += waitMs;
      if (waitedMs > MAX_RATE_LIMIT_WAIT_MS)
        this.#endRun(error.code, `${error.message} Resume the run once it takes calls again.`);
      if (!this.isHalted) await this.#halted.wait(waitMs);
    }
  }

  readonly #admit = async ({ name }: ModelPin) => {
    const slots = this.slots.get(name);
    if (!slots) throw WITHDRAWN;
    const turn = slots.admit();
    if (slots.needsFirstGrant) this.onChange();
    const admission = await turn;
    if (!this.isHalted) return admission;
    admission.release();
    throw WITHDRAWN;
  };

  #account(completion: Completion, health: RouteHealth): Completion {
    const { served_by, usage, cost_usd, latency_ms } = completion;
    health.successes++;
    health.givenUp = 0;
    this.slots.get(served_by)?.recover();
    this.#averageLatencyMs += (latency_ms - this.#averageLatencyMs) / 8;
    this.#answeredAt = Date.now();
    const { input_tokens = 0, output_tokens = 0 } = usage ?? {};
    addSpend(this.#spending, served_by, { calls: 1, input_tokens, output_tokens, cost_usd });
    return completion;
  }

  #endRun(code: string, message: string): never {
    this.fault ??= { code, message };
    this.halt();
    this.onChange();
    throw WITHDRAWN;
  }
}

function failed({ code, message, detail }: ProviderError, transient: boolean): CallResult {
  return { failure: { code, message, transient }, detail };
}

function backoffMs(tries: number): number {
  return Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (tries - 1)) * (0.5 + Math.random() / 2);
}
