// The calls that the simulated models receive under `stop_early` and `reuse`, against the same run without them.

import type { Run } from "../src/client/index.ts";
import { answer } from "../src/simulator/marks.ts";
import { printTable } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";

const CASES = 3000;
const REUSED_CASES = 300;
const LABELS_A_CLASS = 200;
const SEEDS = 8;
const THRESHOLD = 0.8;
const JUDGE = "judge-tpr95-tnr90";

await using rig = await startRig();
const { api, pin, provider } = rig;
await api.patch("/v1/workspace", { body: { request_logging: true } });

async function datasetOf(count: number, row: (n: number) => object = () => ({})) {
  const lines = Array.from({ length: count }, (_, n) => JSON.stringify({ input: `Question ${n}?`, ...row(n) }));
  const { id } = await api.evals.datasets.upload({ file: new Blob([lines.join("\n")]), filename: "cases.jsonl" });
  return { dataset_id: id };
}

function callsTo(family: string): number {
  return Object.entries(provider.stats).reduce(
    (sum, [name, { calls }]) => sum + (name.startsWith(family) ? calls : 0),
    0,
  );
}

async function countCalls(body: Parameters<typeof api.evals.create>[0]) {
  const [answers, verdicts] = [callsTo("writer"), callsTo("judge")];
  const run: Run = await api.evals.wait((await api.evals.create({ concurrency: 32, ...body })).id);
  if (run.status !== "DONE") throw new Error(`The run did not finish: ${JSON.stringify(run.error)}`);
  return { run, answers: callsTo("writer") - answers, verdicts: callsTo("judge") - verdicts };
}

const { id: criterion_id } = await api.criteria.create({
  name: "correct",
  judge_prompt: "The answer is correct.",
  judge_model: await pin(JUDGE),
});
const labelled = await datasetOf(2 * LABELS_A_CLASS, (n) => ({
  output: answer(n % 2 === 0, `label ${n}`),
  label: n % 2 === 0 ? "pass" : "fail",
}));
await api.post("/v1/criteria/{id}/calibrate", { params: { id: criterion_id }, query: { wait: 30 }, body: labelled });

const SCORES = [
  { score: "assertions", calls: CASES, scoring: { assertions: [{ type: "contains" as const, value: "[[good:" }] } },
  { score: "correct", calls: 2 * CASES, scoring: { criterion_id } },
];
const sample_filters = await datasetOf(CASES);
const stopped = [];
for (const { score, calls, scoring } of SCORES) {
  for (const percent of [95, 55]) {
    const baseline_model = await pin(`writer-p${percent}`);
    const gate = { scores: { [score]: { min_pass_rate: THRESHOLD } } };
    const runs = [];
    for (let seed = 1; seed <= SEEDS; seed++) {
      // Each is a revision of its own, since a retry is held to a stricter level.
      const body = { baseline_model, sample_filters, ...scoring, gate, seed, revision: `seed-${seed}` };
      runs.push(await countCalls({ ...body, stop_early: true }));
    }
    const shares = runs.map(({ answers, verdicts }) => (answers + verdicts) / calls);
    stopped.push({
      score: "criterion_id" in scoring ? "calibrated judge" : "assertion",
      "true rate": percent / 100,
      decisions: [...new Set(runs.map(({ run }) => run.gate_result?.decision))].join(", "),
      "mean share": shares.reduce((sum, share) => sum + share) / SEEDS,
      "worst share": Math.max(...shares),
    });
  }
}
printTable(
  `stop_early on ${CASES} cases against a minimum of ${THRESHOLD}, ${SEEDS} seeds: the share of all calls`,
  stopped,
);

const unchanged = {
  baseline_model: await pin("writer-p80"),
  criterion_id,
  sample_filters: await datasetOf(REUSED_CASES),
};
const reused: Record<string, unknown>[] = [];
async function measureReuse(name: string, reuse: boolean): Promise<void> {
  const { answers, verdicts } = await countCalls({ ...unchanged, reuse });
  reused.push({ run: name, answers, verdicts, share: (answers + verdicts) / (2 * REUSED_CASES) });
}
await measureReuse("without reuse", false);
await measureReuse("unchanged", true);
await api.patch("/v1/criteria/{id}", {
  params: { id: criterion_id },
  body: { judge_prompt: "The answer is correct and complete." },
});
await measureReuse("changed judge", true);
printTable(`reuse on ${REUSED_CASES} cases: calls`, reused);
