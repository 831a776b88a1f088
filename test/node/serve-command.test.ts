import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { assay, caller, expectMistake, scratchFolder, testServer } from "./support.ts";

const KEY = "assay_sk_serve_command";

async function serve(cwd, port = "0") {
  const running = assay(["serve", "--no-demo", "--port", port], { cwd, env: { ASSAY_ADMIN_KEY: KEY } });
  const url = await running.printed(/http:\S+(?=\n)/);
  return { ...running, url, call: caller(url, KEY) };
}

test.each(["SIGINT", "SIGTERM"])("%s stops it cleanly, and no key was printed", async (signal) => {
  const { child, ended, url, call } = await serve(scratchFolder());
  expect((await call("GET", "/v1/projects")).status).toBe(200);
  child.kill(signal);
  const { code, stdout, stderr } = await ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).not.toContain("assay_sk_");
  await expect(fetch(`${url}/health`)).rejects.toThrow();
});

test("after kill -9 nothing holds the port or the data, and what was stored is there", async () => {
  const folder = scratchFolder();
  const first = await serve(folder);
  await first.call("POST", "/v1/projects", { id: "prj_kept", name: "Kept" });
  first.child.kill("SIGKILL");
  await vi.waitFor(() => expect(fetch(`${first.url}/health`)).rejects.toThrow(), { timeout: 10_000 });

  const second = await serve(folder, new URL(first.url).port);
  expect((await second.call("GET", "/v1/projects/prj_kept")).status).toBe(200);
});

test("a taken port and a taken folder each get one line", async () => {
  const { url, dataDir } = await testServer();
  const cwd = scratchFolder();
  await expectMistake(assay(["serve", "--port", new URL(url).port], { cwd }), /Port \d+ of 127.0.0.1 is in use/);
  await expectMistake(assay(["serve", "--port", "0", "--data", dataDir]), /Another Assay server is using/);
});

test.each([
  [["serv"], /unknown command 'serv'.*Did you mean serve/],
  [["serve", "--prot", "1"], /unknown option '--prot'/],
  [["serve", "--port", "80.5"], /--port.*0 to 65535/],
  [["serve", "--port", "65536"], /--port.*0 to 65535/],
  [["serve", "--host", ""], /--host.*empty/],
  [["serve", "--port", "0", "--data", "a-file"], /a-file cannot be made a folder/],
])("the mistake in %j gets one line", async (args, message) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "a-file"), "");
  await expectMistake(assay(args, { cwd }), message);
});

test("an admin key that no header can carry is refused", async () => {
  const options = { cwd: scratchFolder(), env: { ASSAY_ADMIN_KEY: "two words" } };
  await expectMistake(assay(["serve", "--port", "0"], options), /ASSAY_ADMIN_KEY must be/);
});
