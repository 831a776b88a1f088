// How an eval file describes an application, and the environment variables in that description.
import { z } from "zod";
import { DEFAULT_TIMEOUT_SECONDS } from "../../client/outputs.ts";
import { InputError } from "../../core/input.ts";

const MAX_TIMEOUT_SECONDS = 3600;

export const Timeout = z.number().positive().max(MAX_TIMEOUT_SECONDS);
export const DefaultTimeout = Timeout.default(DEFAULT_TIMEOUT_SECONDS).describe("For each call of an application.");

const ShellCommand = z
  .string()
  .regex(/\S/, "Must not be blank")
  .refine(
    (text) => !/{{\s*(input|id|metadata)\b/.test(text),
    "A command takes no template: it reads the case on stdin",
  );

const ReplyPath = z
  .string()
  .regex(/^([^.[\]]+|\[(\d+|\*)\])(\.[^.[\]]+|\[(\d+|\*)\])*$/, "Must be a path such as data.sources[0].text")
  .optional();

export const Http = z.strictObject({
  url: z
    .string()
    .min(1)
    .describe(
      "The address. A case's values are percent-encoded, and may not stand before the path. Redirects are not followed.",
    ),
  method: z
    .enum(["GET", "POST", "PUT", "PATCH"])
    .optional()
    .describe("Default: GET if only the url holds the case, or else POST."),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string())
    .default({})
    .describe("Text by name. Take a secret from an environment variable."),
  body: z
    .union([z.record(z.string(), z.unknown()), z.array(z.unknown())], 'Must be JSON, as in {question: "{{ input }}"}')
    .optional()
    .describe("Sent as JSON. Default: {id, input, metadata}."),
  answer: ReplyPath.describe("Where the reply holds the answer, such as choices[0].message. Default: the whole reply."),
  context: ReplyPath.describe(
    "Where it holds the retrieved text. [*] takes every item of a list, as in sources[*].text.",
  ),
  steps: ReplyPath.describe("Where it holds the messages before the answer."),
  scores: ReplyPath.describe("Where it holds your own scores, each true or false."),
  cost_usd: ReplyPath.describe("Where it holds the cost of the answer."),
  start: ShellCommand.optional().describe(
    "Starts the service for the run, and stays in the foreground. It and the url get a free port as PORT.",
  ),
});
export type Http = z.infer<typeof Http>;

const FunctionName = (example: string) => z.string().regex(/^.+:[\p{L}_$][\p{L}\d_$]*$/u, `Must be like ${example}`);

/** An arm has one of these, or else a `model` or `stored`. */
export const Callers = z
  .strictObject({
    http: Http.describe("A service to call for each case."),
    python: FunctionName("app.py:answer").describe(
      "FILE:FUNCTION or MODULE:FUNCTION, which is given the case's input. It runs in python3, or in ASSAY_PYTHON.",
    ),
    js: FunctionName("app.mjs:answer").describe("FILE:FUNCTION, which is given the case's input. It runs in Node."),
    exec: ShellCommand.describe(
      "A shell command for each case. It reads {id, input, metadata} as JSON on stdin, and prints the output.",
    ),
  })
  .partial();
export type Callers = z.infer<typeof Callers>;

/** What every kind of application is given. */
export interface Surroundings {
  /** The eval file's folder. */
  cwd: string;
  concurrency: number;
  timeoutSeconds: number;
  variables: Variables;
}

export const VARIABLE = /\$\{(\w+)\}/g;

const SECRET_NAME = /(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)/i;
const MIN_SECRET_LENGTH = 8;
const URL_PASSWORD = /(:\/\/[^\s/:@]*:)[^\s/@]+@/g;

/** An application inherits the whole environment, so its errors may quote secrets that the eval file never names. */
export function maskSecrets(text: string): string {
  const secrets = Object.entries(process.env).flatMap(([name, value = ""]) =>
    SECRET_NAME.test(name) && value.length >= MIN_SECRET_LENGTH ? value : [],
  );
  return masked(text, secrets).replace(URL_PASSWORD, "$1…@");
}

function masked(text: string, parts: string[]): string {
  const longestFirst = parts.toSorted((a, b) => b.length - a.length);
  return longestFirst.reduce((rest, part) => rest.replaceAll(part, "…"), text);
}

/** Fills in `${NAME}`, and remembers what must stay on this machine, because errors are uploaded. */
export class Variables {
  readonly #hidden = new Set<string>();
  readonly #own = new Map<string, string>();

  /** A variable that the CLI provides, in place of the environment's. */
  set(name: string, value: string): void {
    this.#own.set(name, value);
  }

  get(name: string): string {
    const value = this.#own.get(name) ?? process.env[name];
    // CI gives a secret that it withholds as an empty value.
    if (!value) throw new InputError(`The environment variable ${name} is not set.`);
    this.hide(value);
    return value;
  }

  fill(text: string): string {
    return text.replace(VARIABLE, (_, name) => this.get(name));
  }

  /** Its words are hidden too, since a service may quote it escaped or in part. */
  hide(text: string): void {
    for (const part of [text, ...text.split(/[^\p{L}\p{N}]+/u)]) if (part.length > 3) this.#hidden.add(part);
  }

  mask(text: string): string {
    return masked(maskSecrets(text), [...this.#hidden]);
  }
}
