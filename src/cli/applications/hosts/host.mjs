// Serves a JavaScript function to `assay run`. Usage: host.mjs FILE FUNCTION. See ../functions.ts.
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const channel = new Socket({ fd: 3 });
/** @param {object} message */
const send = (message) => channel.write(`${JSON.stringify(message)}\n`);
const [file = "", name = ""] = process.argv.splice(2);

async function load() {
  const module = await import(pathToFileURL(file).href);
  // Node cannot see every export of a CommonJS module by name.
  const found = module[name] ?? module.default?.[name];
  if (typeof found !== "function") throw new TypeError(`It exports no function ${name}`);
  return found;
}

/** @param {(input: unknown) => unknown} application @param {{call: number, input: unknown}} request */
async function answer(application, { call, input }) {
  const started = performance.now();
  try {
    const output = await application(input);
    send({ call, output, ms: performance.now() - started });
  } catch (error) {
    send({ call, error: String(error) });
  }
}

try {
  const application = await load();
  send({ call: 0 });
  for await (const line of createInterface(channel)) {
    const { call, input } = JSON.parse(line);
    if (input !== undefined) answer(application, { call, input });
    setImmediate(send, { ready: call });
  }
  process.exit();
} catch (error) {
  send({ call: 0, error: String(error) });
}
