import { Link } from "wouter";
import type { Run } from "../../client/index.ts";
import { armName, count, dollars, moment } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { assertionName, promotionLines, requirement, THRESHOLD_NAMES } from "./wording.ts";

export function Setup({ run }: { run: Run }) {
  const { criterion, suite, template_id, sample_filters: filters } = run;
  const facts = {
    Run: <code>{run.id}</code>,
    Finished: run.finished_at && moment(run.finished_at),
    Attempt: run.attempt,
    Suite: suite && <Link href={`/suites/${suite.id}`}>{suite.name}</Link>,
    Samples: filters.dataset_id ? (
      <Link href={`/datasets/${filters.dataset_id}`}>{filters.dataset_id}</Link>
    ) : (
      ["Logs", filters.tag && `tagged ${filters.tag}`, filters.model && `of ${filters.model}`].filter(Boolean).join(" ")
    ),
    Seed: run.seed,
    Template: template_id && (
      <Link href={`/templates/${template_id}`}>{`${template_id}, version ${run.template_version}`}</Link>
    ),
    Arms: run.arms.map(({ label }) => armName(label)).join(", "),
    Models: run.model_pins.map((pin) => `${pin.name} = ${pin.upstream_model} (${pin.provider})`).join("\n"),
    Judge: criterion && <Link href={`/judges/${criterion.id}`}>{criterion.name}</Link>,
    "Judge's prompt": criterion?.judge_prompt ?? run.rubric,
    Assertions: run.assertions.map(assertionName).join("\n"),
    Thresholds: thresholdLines(run).join("\n") || "None",
    "Longest answer": `${count(run.max_output_tokens)} tokens`,
    "Cost cap": run.max_cost_usd && dollars(run.max_cost_usd),
    "Stored in": run.region,
    "Personal data": run.redact_pii ? "Redacted before each call" : "Not redacted",
  };
  return (
    <Section title="Frozen at the start" about="Later changes to models, judges and templates leave this run as it is.">
      <Facts facts={facts} />
    </Section>
  );
}

function thresholdLines({ gate, promote_if }: Run): string[] {
  const own = Object.entries(THRESHOLD_NAMES).flatMap(([parameter, name]) => {
    const required = gate?.[parameter as keyof typeof THRESHOLD_NAMES];
    const bound = parameter === "noninferiority_margin" ? "margin" : "min";
    return required === undefined ? [] : `${name}: ${requirement({ bound, required })}`;
  });
  return [...own, ...promotionLines(promote_if ?? {})];
}
