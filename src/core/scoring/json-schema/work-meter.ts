const BASE_STEPS = 200_000;
const STEPS_PER_CHARACTER = 16;
const CHARACTERS_PER_STEP = 32;

/**
 * Bounds a validation by counting its steps, as a Worker's clock stands still during it. Without this, a recursive
 * `anyOf` takes time exponential in the answer's depth, and `uniqueItems` quadratic in a list's length.
 */
export class WorkMeter {
  #left = 0;

  readonly #chargeReads: ProxyHandler<Record<string | symbol, unknown>> = {
    get: (container, key) => {
      const member = container[key];
      this.#spend(typeof member === "string" ? 1 + member.length / CHARACTERS_PER_STEP : 1);
      return member;
    },
    ownKeys: (container) => {
      const keys = Reflect.ownKeys(container);
      this.#spend(keys.length);
      return keys;
    },
  };

  /** Grants the steps for an answer of this length. */
  start(length: number): void {
    this.#left = BASE_STEPS + STEPS_PER_CHARACTER * length;
  }

  /** Charges for each use of a subschema: the validator reads its `type` once a use. */
  chargeUses(schema: Record<string, unknown>): void {
    const { type } = schema;
    const get = () => {
      this.#spend(1);
      return type;
    };
    Object.defineProperty(schema, "type", { get });
  }

  #spend(steps: number): void {
    this.#left -= steps;
    if (this.#left < 0) throw new RangeError("Validation ran out of steps.");
  }

  /** The value in a form that charges for being read. */
  watch(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    const container = value as Record<string, unknown>;
    for (const key of Object.keys(container)) container[key] = this.watch(container[key]);
    return new Proxy(container, this.#chargeReads);
  }
}
