// The arm that is an HTTP service.
import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { isObject, type Question, timedOut, toOutput } from "../../client/outputs.ts";
import { InputError } from "../../core/input.ts";
import { MB } from "../../core/limits.ts";
import { parseText, Rendering } from "../../core/templates.ts";
import { type Caller, Program, requireVariables } from "./processes.ts";
import { type Http, type Surroundings, VARIABLE, type Variables } from "./settings.ts";

/** A reply may hold much beside the output, such as embeddings. */
const MAX_REPLY_BYTES = 16 * MB;
const MIN_START_SECONDS = 120;
const FIRST_RETRY_MS = 250;

interface Request {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: string | undefined;
}

interface Reply {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
  ms: number;
}

export async function httpCaller(settings: Http, surroundings: Surroundings): Promise<Caller> {
  const { variables, timeoutSeconds } = surroundings;
  const port = settings.start === undefined ? undefined : String(await freePort());
  if (port) variables.set("PORT", port);
  const origin = originOf(variables.fill(settings.url));
  const requestFor = compileRequest(settings, variables);
  for (const text of [origin.host, origin.hostname, settings.url, ...Object.values(settings.headers)]) {
    variables.hide(variables.fill(text).replace(/{{.*?}}/g, ""));
  }
  if (settings.start) await startService(settings.start, port, origin, surroundings);
  return {
    check: requestFor,
    async ask(question) {
      const reply = await sendPatiently(requestFor(question), timeoutSeconds);
      return toOutput(readReply(reply, settings, variables), reply.ms);
    },
  };
}

/** No case may choose the host that is sent the headers. */
function originOf(url: string): URL {
  const [origin = ""] = /^https?:\/\/[^/?#{]+(?=[/?#]|$)/i.exec(url) ?? [];
  if (URL.canParse(origin)) return new URL(origin);
  throw new InputError("The url must start like http://localhost:8000/, with no {{ }} before its path.", "url");
}

type Render<T> = (values: Rendering) => T;

function compileRequest({ url, method, headers, body }: Http, variables: Variables): (question: Question) => Request {
  const renderUrl = compileText(url, variables, (text) => encodeURIComponent(text.toWellFormed()));
  const renderHeaders = compileJson({ ...headers }, variables) as Render<Request["headers"]>;
  const renderBody = body && compileJson(body, variables);
  const verb = method ?? (body === undefined && url.includes("{{") ? "GET" : "POST");
  if (verb === "GET" && body) throw new InputError("A GET has no body. Put the case in the url.", "body");
  if ((verb === "GET" || body) && !JSON.stringify([url, headers, body]).match(/{{.*}}/)) {
    throw new InputError('Every case would send the same request. Insert the case with "{{ input }}".');
  }
  return (question) => {
    const values = new Rendering({ ...question, ...(isObject(question.input) && question.input) });
    const address = renderUrl(values);
    // No escape keeps these from naming another path.
    if (/^[^?#]*\/\.\.?([/?#]|$)/.test(address)) throw new Error("A case of only dots cannot stand in a URL's path.");
    const json = verb === "GET" ? undefined : JSON.stringify(renderBody ? renderBody(values) : question);
    const usual = { "user-agent": "assay", ...(json && { "content-type": "application/json" }) };
    return { url: new URL(address), method: verb, headers: { ...usual, ...renderHeaders(values) }, body: json };
  };
}

const PLACEHOLDER = new RegExp(`${VARIABLE.source}|({{.*?}})`, "s");

/** In one pass, so that neither a case nor a variable is itself searched for placeholders. */
function compileText(text: string, variables: Variables, encode = (value: string) => value): Render<string> {
  const pieces = text.split(PLACEHOLDER).map((piece: string | undefined, at): Render<string> => {
    if (piece?.includes("{%")) throw new InputError("A request takes {{ values }}, but no {% tags %}.");
    if (piece === undefined || at % 3 === 0) return () => piece ?? "";
    if (at % 3 === 1) {
      const value = variables.get(piece);
      return () => value;
    }
    const template = parseText(piece);
    return (values) => encode(values.render(template));
  });
  return (values) => pieces.map((piece) => piece(values)).join("");
}

function compileJson(value: unknown, variables: Variables): Render<unknown> {
  if (typeof value === "string") {
    const render = compileText(value, variables);
    return /^{{[^{}]*\|\s*json\s*}}$/.test(value) ? (values) => JSON.parse(render(values)) : render;
  }
  if (typeof value !== "object" || value === null) return () => value;
  const members = Object.entries(value).map(([key, member]) => [key, compileJson(member, variables)] as const);
  if (Array.isArray(value)) return (values) => members.map(([, member]) => member(values));
  return (values) => Object.fromEntries(members.map(([key, member]) => [key, member(values)]));
}

/** A 429 says that nothing was done, so the request is sent again while its time lasts. */
async function sendPatiently(request: Request, seconds: number): Promise<Reply> {
  const deadline = performance.now() + seconds * 1000;
  for (let wait = FIRST_RETRY_MS; ; wait *= 2) {
    const reply = await send(request, deadline - performance.now(), seconds);
    const pause = Number(reply.headers["retry-after"]) * 1000 || wait * (0.5 + Math.random());
    if (reply.status !== 429 || performance.now() + pause >= deadline) return reply;
    await delay(pause);
  }
}

/** Not with `fetch`, which gives up on headers after five minutes and refuses some ports. */
async function send({ url, method, headers, body }: Request, ms: number, seconds: number): Promise<Reply> {
  const started = performance.now();
  const request = (url.protocol === "https:" ? https : http).request(url, { method, headers });
  let fault: Error | undefined;
  const stop = (error: Error) => {
    fault = error;
    request.destroy();
  };
  const timer = setTimeout(() => stop(timedOut(seconds)), ms);
  try {
    const [response] = (await once(request.on("error", () => {}).end(body), "response")) as [http.IncomingMessage];
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response) {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) stop(new Error(`The reply is over ${MAX_REPLY_BYTES / MB} MB.`));
      chunks.push(chunk);
    }
    // A reply that ends with its connection looks whole even when it was cut.
    if (fault) throw fault;
    const text = new TextDecoder().decode(Buffer.concat(chunks));
    return { status: response.statusCode ?? 0, headers: response.headers, text, ms: performance.now() - started };
  } catch (error) {
    // Node's own message holds the address.
    throw fault ?? new Error(`The service did not answer (${(error as NodeJS.ErrnoException).code}).`);
  } finally {
    clearTimeout(timer);
  }
}

const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

function readReply({ status, headers, text }: Reply, paths: Http, variables: Variables): unknown {
  const fault = (what: string) => new Error(`${what} ${variables.mask(text).trim()}`);
  if (status >= 400) throw fault(`The service answered ${status}.`);
  if (status >= 300) throw new Error(`The service answered ${status}, and redirects are not followed.`);
  let json: unknown;
  const at = (path: string | undefined) => {
    if (path === undefined) return undefined;
    try {
      json ??= JSON.parse(text);
    } catch {
      throw fault("The reply is not JSON:");
    }
    return valueAt(json, path.match(/[^.[\]]+/g) ?? []);
  };
  // A misspelt path must not look like an application that retrieved nothing, or called no tool.
  const required = (path: string | undefined) => {
    const value = at(path);
    if (path !== undefined && value === undefined) throw fault(`The reply has nothing at "${path}":`);
    return value;
  };
  const isJsonString = headers["content-type"]?.includes("json") && text.startsWith('"');
  const answer = paths.answer === undefined ? (isJsonString ? at("") : text) : required(paths.answer);
  const context = required(paths.context);
  return {
    answer: answer === null || (isObject(answer) && answer.role === "assistant") ? answer : asText(answer),
    context: context == null ? context : [context].flat().map(asText),
    steps: required(paths.steps),
    scores: at(paths.scores),
    cost_usd: at(paths.cost_usd),
  };
}

function valueAt(value: unknown, [step, ...rest]: string[]): unknown {
  if (step === undefined) return value;
  if (typeof value !== "object" || value === null) return undefined;
  if (step === "*" && Array.isArray(value)) {
    const items = value.map((item) => valueAt(item, rest));
    return items.includes(undefined) ? undefined : items;
  }
  return Object.hasOwn(value, step) ? valueAt((value as Record<string, unknown>)[step], rest) : undefined;
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function startService(command: string, PORT: string | undefined, origin: URL, surroundings: Surroundings) {
  requireVariables(command, surroundings);
  if (await isListening(origin)) {
    // It may be an older version, whose pass must not count.
    throw new InputError(`Something already listens at ${origin.host}. Stop it, or use \${PORT} in the url.`, "start");
  }
  const program = Program.shell(command, { cwd: surroundings.cwd, env: { PORT }, stdio: ["ignore", "ignore", "pipe"] });
  program.tether();
  const seconds = Math.max(surroundings.timeoutSeconds, MIN_START_SECONDS);
  const deadline = performance.now() + seconds * 1000;
  while (!(await isListening(origin))) {
    const end = await Promise.race([program.ended, delay(50)]);
    if (end) throw new InputError(`The service did not start. ${end.description}`, "start");
    if (performance.now() < deadline) continue;
    throw new InputError(`The service did not listen at ${origin.host} within ${seconds} seconds.`, "start");
  }
}

function isListening({ hostname, port, protocol }: URL): Promise<boolean> {
  const socket = connect(Number(port || (protocol === "https:" ? 443 : 80)), hostname.replace(/[[\]]/g, ""));
  const connected = once(socket, "connect").then(
    () => true,
    () => false,
  );
  return connected.finally(() => socket.destroy());
}
