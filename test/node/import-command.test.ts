import { expect, test } from "vitest";
import { jsonl, numbered, project, sharedServer } from "./cli-support.ts";
import { expectMistake } from "./support.ts";

const row = (n) => ({ messages: [{ role: "user", content: `Question ${n}` }], response: `Answer ${n}` });

async function importing(content) {
  const shared = await sharedServer();
  const folder = project({ "logs.jsonl": content }, shared.env);
  const totals = async (...args) => JSON.parse((await folder.run("import", "logs.jsonl", "--json", ...args)).stdout);
  return { ...shared, ...folder, totals, logs: () => Array.fromAsync(shared.client.list("/v1/logs")) };
}

test("an import that stopped at a faulty row is mended and repeated without duplicates", async () => {
  const rows = numbered(2500, row);
  const { start, write, totals, logs } = await importing(`\n${jsonl(rows.with(1200, { messages: rows[0].messages }))}`);
  await expectMistake(start(["import", "logs.jsonl"]), /^error: logs.jsonl:1202: The field response is required/);
  write("logs.jsonl", JSON.stringify(rows.toReversed(), null, 2));
  expect(await totals()).toEqual({ rows: 2500, imported: 1500 });
  write("logs.jsonl", jsonl(rows));
  expect(await totals("--from-line", "2401")).toEqual({ rows: 100, imported: 0 });
  expect(await logs()).toHaveLength(2500);
});

test("it reads standard input, and keeps a long numeric id whole", async () => {
  const { start, logs } = await importing("");
  const { child, ended } = start(["import", "-", "--tag", "support"]);
  child.stdin.end(`\uFEFF${JSON.stringify(row(1)).replace("{", '{"request_id":9007199254740993,')}`);
  expect((await ended).stdout).toBe("Read 1 row and added 1 new log.\n");
  expect(await logs()).toMatchObject([{ request_id: "9007199254740993", tag: "support" }]);
});

test("a row keeps its own time and tag, and may end with its response", async () => {
  const messages = [...row(1).messages, { role: "assistant", content: "Yes" }];
  const own = JSON.stringify({ messages, tag: "own" }).replace("{", '{"created_at":1709283600250000001,');
  const { totals, logs } = await importing(`${own}\n${jsonl([row(2)])}`);
  await totals("--tag", "support");
  expect(await logs()).toMatchObject([
    { tag: "support" },
    { tag: "own", created_at: "2024-03-01T09:00:00.250Z", response: messages[1] },
  ]);
});

test("it divides what is too much for one call", async () => {
  const { write, totals } = await importing(jsonl(numbered(9, (n) => ({ ...row(n), response: "x".repeat(2e6) }))));
  expect(await totals()).toEqual({ rows: 9, imported: 9 });
  const turns = (n) => numbered(41, (turn) => ({ role: turn % 2 ? "assistant" : "user", content: `${n}` }));
  write("logs.jsonl", jsonl(numbered(1000, (n) => ({ messages: turns(n), response: "Bye" }))));
  expect(await totals("--each-turn")).toEqual({ rows: 1000, imported: 21_000 });
});

test("a broken file is placed, and logging is never turned on for the user", async () => {
  const { start, write, client } = await importing(`${jsonl([row(1)])}{"messages": [\n${jsonl([row(2)])}`);
  await expectMistake(start(["import", "logs.jsonl"]), /^error: logs.jsonl:2: Not valid JSON/);
  write("logs.jsonl", "\n");
  await expectMistake(start(["import", "logs.jsonl"]), /no rows/);
  write("logs.jsonl", jsonl([row(1)]));
  await client.patch("/v1/workspace", { body: { request_logging: false } });
  await expectMistake(start(["import", "logs.jsonl"]), /stores no logs/);
  expect((await client.get("/v1/workspace")).request_logging).toBe(false);
});
