import type { ModelPin } from "../../core/run/model-pin.ts";
import { type Completion, complete, type ModelCall } from "../../gateway/complete.ts";
import { mostHopeful, ProviderError } from "../../gateway/provider-error.ts";
import type { RunError } from "../../platform/schema/runs.ts";
import { Signal } from "../concurrency.ts";
import { addSpend, type Failure, type Grant, NO_SPEND, type Spending } from "../protocol.ts";
import { ModelSlots, type Ticket } from "./model-slots.ts";

const MAX_TRIES = 6;
/** A timeout has already cost minutes, so it uses up this many tries. */
const TRIES_PER_TIMEOUT = 2;
/** Tries that fail while the run is crowding the server are free, but only this many, in case the request is at fault. */
const MAX_CROWDED_TRIES = 10;
const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const MAX_RATE_LIMIT_WAIT_MS = 10 * 60_000;
/**
 * With no success in between, this many calls that fail for good are an outage. Calls that time out are by then made
 * one at a time, so each counts as two at its first timeout.
 */
const OUTAGE_CALLS = 10;
/** How long a route passes over a model that is down before it tries it again. */
const OUTAGE_MS = 60_000;

/** Thrown into a task that must stop without an outcome. The task goes back to the coordinator. */
export const WITHDRAWN = new Error("The task was withdrawn.");

interface Answered extends Completion {
  /** A later model of the route answered because an earlier one was overloaded or down. */
  fell_back: boolean;
}

export type CallResult = Answered | { failure: Failure; detail: string | null };

interface Model {
  pin: ModelPin;
  slots: ModelSlots;
  successes: number;
  /** Towards `OUTAGE_CALLS`. */
  failedCalls: number;
  outage: { error: ProviderError; until: number } | null;
}

interface Setup extends Pick<ModelCall, "credentials" | "redaction" | "send"> {
  pins: ModelPin[];
  concurrency: number;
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
  readonly #models: Map<string, Model>;
  #spending: Spending = new Map();
  #averageLatencyMs = 0;
  #answeredAt = Date.now();

  constructor(setup: Setup) {
    this.#setup = setup;
    const models = setup.pins.map((pin) => {
      return { pin, slots: new ModelSlots(setup.concurrency), successes: 0, failedCalls: 0, outage: null };
    });
    this.#models = new Map(models.map((model) => [model.pin.name, model]));
    this.slots = new Map(models.map(({ pin, slots }) => [pin.name, slots]));
  }

  /** How long calls take lately. Before the first answer, or while they hang, that is the time without one. */
  get latencyMs(): number {
    return Math.max(this.#averageLatencyMs, Date.now() - this.#answeredAt);
  }

  get needsSlots(): boolean {
    for (const slots of this.slots.values()) if (slots.needsGrant) return true;
    return false;
  }

  grant(granted: Grant["slots"]): void {
    for (const [model, slots] of this.slots) {
      const { count = 0, isShared = false } = granted.get(model) ?? {};
      slots.grant(count, isShared);
    }
  }

  /** What was spent since this was last called. */
  takeSpending(): Spending {
    const spending = this.#spending;
    this.#spending = new Map();
    return spending;
  }

  /** Gives back the tasks that have not begun. The others go on, since a new consumer would count their tries afresh. */
  windDown(): void {
    for (const slots of this.slots.values()) slots.closeTurns(WITHDRAWN);
  }

  /** Starts no more calls, and lets those in flight finish. */
  halt(): void {
    this.isHalted = true;
    for (const slots of this.slots.values()) slots.close(WITHDRAWN);
    this.#halted.notify();
  }

  /** Ends the calls in flight, and counts them now, so that the next batch holds them however late they settle. */
  abort(): void {
    this.halt();
    for (const [model, { inFlight }] of this.slots) this.#countCutShort(model, inFlight);
    this.#aborter.abort(WITHDRAWN);
  }

  /** Unlike a production call, it goes on to a route's next model only when no wait or retry can help. */
  async call(names: string[], request: ModelCall["request"]): Promise<CallResult> {
    const route = names.flatMap((name) => this.#models.get(name) ?? []);
    const failures: ProviderError[] = [];
    for (const model of route) {
      // A task that has moved on must not keep asking for the first model's slots, which may be the server's only ones.
      const left = failures.length > 0 ? route[0]?.slots : undefined;
      if (left) left.expected--;
      const called = this.#callModel(model, request);
      const outcome = await (left ? left.stepAside(called).finally(() => left.expected++) : called);
      if (!(outcome instanceof ProviderError)) return { ...outcome, fell_back: !failures.every(isRefusal) };
      // Production would take this answer, and not the next model's.
      if (outcome.code === "prompt_truncated" || outcome.code === "runaway_reply") return failed(outcome);
      failures.push(outcome);
    }
    const error = mostHopeful(failures);
    if (error.kind === "fatal") this.#endRun(error.code, error.message);
    if (route.every(({ outage }, position) => outage || failures[position]?.kind === "fatal"))
      this.#endRun("provider_unavailable", `The provider has stayed down. ${error.message}`);
    return failed(error);
  }

  /** Gives the failure that used up the call's tries, or that no retry can mend. */
  async #callModel(model: Model, request: ModelCall["request"]): Promise<Completion | ProviderError> {
    let [tries, crowdedTries, rateLimits, waitedMs] = [0, 0, 0, 0];
    let successesAtFirstFailure: number | undefined;
    for (;;) {
      const { outcome, ticket } = await this.#try(model, request);
      if (!(outcome instanceof ProviderError)) return this.#account(outcome, model);
      if (outcome.kind === "fatal" || outcome.kind === "rejected" || !ticket) return outcome;
      successesAtFirstFailure ??= model.successes;
      let step: number;
      if (outcome.kind === "rate_limited") {
        model.slots.noteRateLimit();
        step = ++rateLimits;
      } else if (crowdedTries < MAX_CROWDED_TRIES && ticket.noteOverload()) {
        this.onChange();
        step = Math.min(++crowdedTries, 3);
      } else {
        const isTimeout = outcome.code === "timeout";
        const isFirstTimeout = isTimeout && tries === 0;
        tries += isTimeout ? TRIES_PER_TIMEOUT : 1;
        if (model.successes === successesAtFirstFailure)
          model.failedCalls += isFirstTimeout ? 2 : Number(tries >= MAX_TRIES);
        if (model.failedCalls >= OUTAGE_CALLS) model.outage = { error: outcome, until: Date.now() + OUTAGE_MS };
        if (tries >= MAX_TRIES || model.outage) return outcome;
        step = tries;
      }
      const waitMs = Math.max(outcome.retryAfterMs ?? 0, backoffMs(step));
      waitedMs += waitMs;
      if (waitedMs > MAX_RATE_LIMIT_WAIT_MS)
        this.#endRun(outcome.code, `${outcome.message} Resume the run once it takes calls again.`);
      if (!this.isHalted) await model.slots.stepAside(this.#halted.wait(waitMs));
    }
  }

  /** There is no ticket if no request was sent. */
  async #try(model: Model, request: ModelCall["request"]) {
    const { credentials, redaction, send } = this.#setup;
    let ticket: Ticket | undefined;
    const outcome = await complete({
      route: [model.pin],
      credentials,
      redaction,
      request,
      send,
      signal: this.#aborter.signal,
      admit: async () => {
        ticket = await this.#admit(model);
        return ticket;
      },
      onCutShort: ({ name }) => this.#countCutShort(name, 1),
    }).catch((error: unknown) => {
      if (error instanceof ProviderError) return error;
      throw error;
    });
    return { outcome, ticket };
  }

  async #admit(model: Model): Promise<Ticket> {
    this.#throwIfClosed(model);
    const admitted = model.slots.admit();
    if (model.slots.needsGrant) this.onChange();
    const ticket = await admitted;
    try {
      this.#throwIfClosed(model);
    } catch (error) {
      ticket.release();
      throw error;
    }
    return ticket;
  }

  #throwIfClosed({ outage }: Model): void {
    if (this.isHalted) throw WITHDRAWN;
    if (outage && Date.now() < outage.until) throw outage.error;
  }

  #countCutShort(model: string, cut_short: number): void {
    if (cut_short > 0 && !this.#aborter.signal.aborted) addSpend(this.#spending, model, { ...NO_SPEND, cut_short });
  }

  #account(completion: Completion, model: Model): Completion {
    const { served_by, usage, cost_usd, latency_ms } = completion;
    model.successes++;
    model.failedCalls = 0;
    model.outage = null;
    model.slots.noteSuccess();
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

/** Whether the model refuses this very request, so that production would fall back for it too. */
function isRefusal({ kind, code }: ProviderError): boolean {
  return kind === "rejected" || code === "parameter_refused";
}

function failed({ kind, code, message, detail }: ProviderError): CallResult {
  return { failure: { code, message, transient: kind !== "rejected" }, detail };
}

function backoffMs(tries: number): number {
  return Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (tries - 1)) * (0.5 + Math.random() / 2);
}
