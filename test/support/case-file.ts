import { CaseFile } from "../../src/core/cases/case-file.ts";

/** Reads a file that arrives in chunks whose lengths repeat `cuts`. Gives its cases and its summary. */
export async function readFile(content, { name = "upload", columns = {}, cuts = [2 ** 17] } = {}) {
  const bytes = Buffer.from(content);
  async function* chunks() {
    for (let [at, turn] = [0, 0]; at < bytes.length; ) {
      const start = at;
      at += cuts[turn++ % cuts.length];
      yield bytes.subarray(start, at);
    }
  }
  const file = new CaseFile(name, columns);
  const batches = await Array.fromAsync(file.read(chunks()));
  return { cases: batches.flat().map((json) => JSON.parse(json)), ...file.summary() };
}
