import { ApiError, type ModelPin, orNull, type Run } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import { InputError, validate } from "../../core/input.ts";
import { pinIdentity } from "../../core/run/model-pin.ts";
import { NewModel } from "../../core/schemas/models.ts";
import { KEY_VARIABLES } from "../../core/secrets.ts";
import type { startDeskModels } from "../../simulator/support-desk.ts";
import { note } from "../terminal.ts";
import type { Model } from "./eval-spec.ts";
import type { Job } from "./inputs.ts";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];
const SETTINGS = ["provider", "upstream_model", "base_url", "params", "region", "price", "api", "stream"] as const;

/** Pins the models that a run uses, and runs the simulated ones. */
export class Models {
  readonly #job: Job;
  readonly #mayRepin: boolean;
  readonly #pins = new Map<string, ModelPin>();
  #simulator: Awaited<ReturnType<typeof startDeskModels>> | undefined;

  constructor(job: Job, { mayRepin }: { mayRepin: boolean }) {
    this.#job = job;
    this.#mayRepin = mayRepin;
  }

  /** Pins a model that `field` names, if the file defines it. Gives the name that the server knows it by. */
  async use(field: string, name: string): Promise<string> {
    const { file, isShared } = this.#job;
    const defined = Object.hasOwn(file.spec.models, name) ? file.spec.models[name] : undefined;
    const model = defined ?? (isShared ? undefined : makersModel(name));
    if (!model && !isShared && name !== "__stored__") {
      throw file.mistake(field, `There is no model ${name}. Define it under models, or write a name like openai/NAME.`);
    }
    if (!model) return name;
    const pinName = name.replace("/", ":");
    if (!this.#pins.has(pinName)) await file.at(defined ? `models.${name}` : field, () => this.#pin(pinName, model));
    return pinName;
  }

  /** Another job may have pinned one of the names since, and its model's pass must not count as ours. */
  requireFrozenIn({ model_pins }: Run): void {
    for (const frozen of model_pins) {
      const wanted = this.#pins.get(frozen.name);
      if (wanted && digestOf(pinIdentity(wanted)) !== digestOf(pinIdentity(frozen))) {
        throw new Error(`The run uses another pin of ${frozen.name} than the file defines. Start a new run.`);
      }
    }
  }

  close(): void {
    this.#simulator?.close();
  }

  async #pin(name: string, { api_key_env, ...model }: Model): Promise<void> {
    const { client, isShared } = this.#job;
    const mayKeep = isShared && !this.#mayRepin;
    const existing = mayKeep && (await client.get("/v1/models/{name}", { params: { name } }).catch(orNull));
    const address = model.provider === "simulated" ? await this.#simulate(model) : {};
    const wanted = validate(NewModel, { ...model, ...address });

    if (existing) {
      // A file that gives no price, api or stream leaves it to the server.
      const given = SETTINGS.filter(
        (setting) => wanted[setting] !== undefined && (setting !== "price" || wanted.price),
      );
      const pinned = { api: "chat", stream: true, ...existing };
      const changed = given.filter((setting) => digestOf(wanted[setting]) !== digestOf(pinned[setting]));
      this.#pins.set(name, existing);
      if (changed.length === 0) return;
      throw new InputError(
        `${client.url} pins ${name} with another ${changed.join(" and ")}, and others may rely on it. Rename the model here, or pass --repin to change the server's.`,
      );
    }

    // A shared server is sent a key only if the file names it. Left out, it keeps the one that it has.
    const variable = api_key_env ?? (isShared ? undefined : usualVariable(wanted));
    const api_key = variable ? keyIn(variable) : isShared ? undefined : null;
    const pin = await client
      .put("/v1/models/{name}", { params: { name }, body: { ...wanted, api_key } })
      .catch((error) => {
        if (!(error instanceof ApiError && error.code === "forbidden")) throw error;
        throw new InputError(`Only an admin may pin ${name} on ${client.url}. Ask one to, or use a model that it has.`);
      });
    this.#pins.set(name, pin);
    if (isShared)
      note(
        `Pinned ${name} to ${wanted.upstream_model} on ${client.url}${api_key ? `, with the key in ${variable}` : ""}`,
      );
  }

  async #simulate({ upstream_model }: Model) {
    const { DESK_MODELS, startDeskModels } = await import("../../simulator/support-desk.ts");
    if (!DESK_MODELS.includes(upstream_model)) {
      throw new InputError(`The simulated models are ${DESK_MODELS.join(", ")}.`, "upstream_model");
    }
    if (!LOOPBACK.includes(new URL(this.#job.client.url).hostname)) {
      throw new InputError("A simulated model runs on this machine, which that server cannot reach. Unset ASSAY_URL.");
    }
    if (!this.#simulator) {
      note("Simulated models are in use: their answers and verdicts are made up.");
      // One server has them all, and any of them may have been pinned by another file.
      const pins = await Array.fromAsync(this.#job.client.list("/v1/models"));
      this.#simulator = await startDeskModels(pins.find((pin) => DESK_MODELS.includes(pin.upstream_model))?.base_url);
    }
    return { provider: "openai_compatible", base_url: this.#simulator.url };
  }
}

/** What a name like `openai/NAME` stands for. A server resolves those only in its default workspace. */
function makersModel(name: string): Model | undefined {
  const [, provider = "", upstream_model] = /^(\w+)\/([^/]+)$/.exec(name) ?? [];
  return Object.hasOwn(KEY_VARIABLES, provider) ? ({ provider, upstream_model } as Model) : undefined;
}

/** A maker's key goes unasked only to the maker's own address. */
function usualVariable({ provider, base_url }: Pick<ModelPin, "provider" | "base_url">): string | undefined {
  return provider === "openai_compatible" || base_url !== null ? undefined : KEY_VARIABLES[provider];
}

function keyIn(variable: string): string {
  const key = process.env[variable];
  if (!key) throw new InputError(`This model's key is read from ${variable}, which is not set.`, "api_key_env");
  return key;
}
