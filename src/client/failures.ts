// The cases that explain a gate that did not pass, for the terminal and for test runners.
import type { Case, Gate, Run, RunSample } from "./api.generated.ts";
import type { Assay } from "./index.ts";
import { type Row, toOutput } from "./outputs.ts";

const MAX_QUOTE_LENGTH = 300;

export interface Failures {
  /** Whether a candidate did worse than the baseline on these. */
  areRegressions: boolean;
  samples: RunSample[];
  hasMore: boolean;
}

interface FailureQuery {
  count: number;
  withContent?: boolean;
  /** The text to show where the server keeps none, or the key may not read it. */
  rows?: Row[];
  /** Default: the regressions if there are any, or else the failures. */
  filter?: "failures" | "regressions";
}

export async function findFailures(client: Assay, run: Run, query: FailureQuery): Promise<Failures> {
  const { count, withContent = true, rows = [], filter } = query;
  if (!filter) {
    const first = run.arms.length > 1 && (await findFailures(client, run, { ...query, filter: "regressions" }));
    return first && first.samples.length > 0 ? first : findFailures(client, run, { ...query, filter: "failures" });
  }
  const samples: RunSample[] = [];
  const limit = Math.min(count + 1, 1000);
  try {
    for await (const sample of run.results
      ? client.evals.samples(run.id, { filter, limit, with_content: withContent })
      : []) {
      if (samples.push(sample) > count) break;
    }
  } catch (error) {
    const isContentRefused = withContent && ["forbidden", "logging_disabled"].includes(Object(error).code);
    if (!isContentRefused) throw error;
    return findFailures(client, run, { ...query, withContent: false });
  }
  const casesById = new Map(rows.map(({ data }) => [data.id, data]));
  return {
    areRegressions: filter === "regressions",
    samples: samples.slice(0, count).map((sample) => withOwnText(sample, casesById.get(sample.source_id))),
    hasMore: samples.length > count,
  };
}

function withOwnText(sample: RunSample, own: Case | undefined): RunSample {
  if (!own || sample.prompt) return sample;
  const arms = sample.arms.map((arm) => {
    const output = own.outputs?.[arm.model] ?? "";
    const { answer, error } = toOutput(output);
    return { ...arm, answer: answer === undefined ? null : textOf(answer), error_detail: error ?? null };
  });
  return {
    ...sample,
    arms,
    prompt: Array.isArray(own.input) ? own.input : [{ role: "user", content: textOf(own.input) }],
  };
}

function textOf(value: unknown): string {
  const text = Object(value).role ? Object(value).content : value;
  return typeof text === "string" ? text : JSON.stringify(value);
}

export function failureLines({ areRegressions, samples, hasMore }: Failures, gate: Gate): string[] {
  if (samples.length === 0) return [];
  const heading = `Cases that ${areRegressions ? "regressed" : "failed"}${hasMore ? `, the first ${samples.length}` : ""}:`;
  const quote = (title: string, text: string | null | undefined) =>
    text
      ? [
          `  ${title}: ${text.slice(0, MAX_QUOTE_LENGTH).replace(/\s+/g, " ")}${text.length > MAX_QUOTE_LENGTH ? "…" : ""}`,
        ]
      : [];
  const linesOf = ({ source_id, prompt, arms, comparisons }: RunSample) => [
    "",
    `Sample ${source_id}`,
    ...quote("Prompt", prompt?.length ? textOf(prompt.at(-1)) : null),
    ...arms.flatMap((arm) => {
      const hasLost = comparisons.some(
        ({ model, outcome, orderings }) => model === arm.model && outcome === "loss" && orderings.length > 0,
      );
      const failed = failedScores(arm, gate);
      const faults = [...faultsOf(arm, failed), ...(hasLost ? ["loses on the rubric"] : [])];
      // The first criterion's reason has a field of its own.
      const reasons = failed.flatMap((name) => quote(`  ${name}`, arm.metric_reasons?.[name]));
      return [
        ...quote(
          `Arm ${arm.model} (${faults.join(", ") || "no fault"})`,
          arm.answer || arm.error_detail || "(no text)",
        ),
        ...quote("  Judge", arm.verdict === "fail" ? arm.reason : null),
        ...reasons,
      ];
    }),
  ];
  return ["", heading, ...samples.flatMap(linesOf)];
}

type Answer = RunSample["arms"][number];

/** A score that has only a maximum, as a leak does, fails by being true. */
function failedScores({ scores }: Answer, { checks }: Gate): string[] {
  return Object.keys(scores).filter((name) => {
    const bounds = checks.flatMap(({ score, bound }) => (score === name && bound !== "margin" ? bound : []));
    return scores[name] === (bounds.length > 0 ? !bounds.includes("min") : name === "pii_leak");
  });
}

function faultsOf({ status, error, incomplete, scores, assertions }: Answer, failed: string[]): string[] {
  if (status === "failed") return [`unscored: ${error}`];
  return [
    ...(incomplete ? [incomplete] : []),
    ...failed.flatMap((name) => (name === "assertions" ? [] : `fails ${name}`)),
    ...assertions.flatMap((passed, at) => (passed ? [] : `fails assertion ${at + 1}`)),
    ...Object.keys(scores).flatMap((name) => (scores[name] === null ? `${name} is unscored` : [])),
  ];
}
