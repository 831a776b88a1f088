import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, inject, onTestFinished, vi } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { startServer } from "../../src/cli/server/start.ts";

/** The bundled CLI, where a global setup has made it. */
export const CLI = inject("cli") ?? join(PACKAGE_ROOT, "src/cli/main.ts");

/** An empty folder that is deleted after the test. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "assay-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** The real server on a free port, closed after the test. `call` sends JSON or a form with the admin key. */
export async function testServer(options = {}) {
  const dataDir = options.dataDir ?? scratchFolder();
  const server = await startServer({ port: 0, host: "127.0.0.1", env: {}, ...options, dataDir });
  onTestFinished(server.close);
  return { ...server, dataDir, call: caller(server.url, server.adminKey) };
}

export function caller(url, key) {
  return async (method, path, payload?) => {
    const headers = { authorization: `Bearer ${key}` };
    const body = payload instanceof FormData ? payload : JSON.stringify(payload);
    const response = await fetch(url + path, { method, headers, body });
    return { status: response.status, body: await response.json() };
  };
}

/** Starts a program, and kills it after the test. `ended` resolves to `{code, signal, stdout, stderr}`. */
export function startProcess(command, args, { env = {}, ...options } = {}) {
  const outside = Object.entries(process.env).filter(([name]) => !name.startsWith("ASSAY_"));
  const child = spawn(command, args, { ...options, env: { ...Object.fromEntries(outside), ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  return {
    child,
    ended: once(child, "close").then(([code, signal]) => ({ code, signal, ...output })),
    /** Waits for stdout to match, and gives the matching text. */
    async printed(pattern) {
      await vi.waitFor(() => expect(output.stdout, output.stderr).toMatch(pattern), { timeout: 50_000 });
      return output.stdout.match(pattern)[0];
    },
  };
}

/** Starts the CLI, as `startProcess` does. */
export function assay(args, options = {}) {
  return startProcess(process.execPath, [CLI, ...args], options);
}

/** Expects the end of a mistaken call: exit code 2 and one line on stderr. */
export async function expectMistake({ ended }, message) {
  const { code, stdout, stderr } = await ended;
  expect(stderr).toMatch(/^error: [^\n]+\n$/);
  expect(stderr).toMatch(message);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
}
