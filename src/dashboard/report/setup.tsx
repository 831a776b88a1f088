import { Stack } from "@mantine/core";
import { Link } from "wouter";
import type { Run, Thresholds } from "../../client/index.ts";
import { THRESHOLD_NAMES } from "../../core/gate/wording.ts";
import type { GateParameters } from "../../core/run/spec.ts";
import { armName, count, dollars, moment } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Passage } from "../ui/transcript.tsx";
import { Removal } from "./removal.tsx";
import { criterionOf } from "./scores.ts";
import { assertionName, promotionLines, requirement, thresholdName } from "./wording.ts";

export function Setup({ run }: { run: Run }) {
  const { suite } = run;
  const criteria = run.scorers.flatMap((scorer) => criterionOf(scorer) ?? []);
  const facts = {
    Run: <code>{run.id}</code>,
    Revision: run.revision,
    Finished: run.finished_at && moment(run.finished_at),
    Attempt: run.attempt,
    Suite: suite && <Link href={`/suites/${suite.id}`}>{suite.name}</Link>,
    Samples: <Source {...run.sample_filters} />,
    Seed: run.seed,
    Repeats: run.repeats > 1 && run.repeats,
    "Sliced by": run.slice_by.join(", "),
    Arms: run.arms.map((arm) => <ArmSetup key={arm.label} {...arm} />),
    Models: run.model_pins.map((pin) => `${pin.name} = ${pin.upstream_model} (${pin.provider})`).join("\n"),
    Judges:
      criteria.length > 0 &&
      criteria.map(({ id, name, judge_model, judge_prompt }) => (
        <div key={id} className="entry">
          <Link href={`/judges/${id}`}>{name}</Link>, by {judge_model}
          <Passage label="Prompt" text={judge_prompt} />
        </div>
      )),
    Rubric: run.rubric,
    Assertions: run.assertions.map(assertionName).join("\n"),
    Thresholds: thresholdLines(run).join("\n") || "None",
    "Stop early": run.stop_early && `May stop after ${run.looks?.map(count).join(", ") || "no number of"} samples`,
    Reuse:
      run.reuse &&
      (run.reused_runs?.length
        ? run.reused_runs.map((id) => (
            <div key={id}>
              <NamedLink id={id} />
            </div>
          ))
        : "On, with nothing to reuse"),
    "Longest answer": `${count(run.max_output_tokens)} tokens`,
    "Cost cap": run.max_cost_usd && dollars(run.max_cost_usd),
    "Stored in": run.region,
    "Personal data": run.redact_pii ? "Redacted before each call" : "Not redacted",
  };
  return (
    <Stack>
      <Section
        title="Frozen at the start"
        about="Later changes to models, judges and templates leave this run as it is."
      >
        <Facts facts={facts} />
      </Section>
      {run.status !== "RUNNING" && <Removal run={run} />}
    </Stack>
  );
}

function Source(filters: Run["sample_filters"]) {
  const { dataset_id, tag, model, since = filters.arrived_since, until = filters.arrived_until } = filters;
  if (dataset_id) return <NamedLink id={dataset_id} />;
  const period = [since && `from ${moment(since)}`, until && `until ${moment(until)}`];
  return ["Logs", tag && `tagged ${tag}`, model && `of ${model}`, ...period].filter(Boolean).join(" ");
}

function ArmSetup({ label, source, system, system_digest, template_id, template_version }: Run["arms"][number]) {
  const isBefore = source.kind === "model" && source.system_mode === "prepend";
  return (
    <div className="entry">
      {armName(label)}
      {source.kind === "model" && source.model !== label && ` (${source.model})`}
      {source.kind === "stored" && source.output !== null && ` (the dataset's ${source.output})`}
      {template_id && (
        <>
          , with <NamedLink id={template_id} />, version {template_version}
        </>
      )}
      {system_digest && system === null && ", with a system prompt that cannot be shown"}
      <Passage label={isBefore ? "System prompt, before the case's own" : "System prompt"} text={system} />
    </div>
  );
}

export function thresholdLines({ gate, promote_if }: Partial<Pick<Run, "gate" | "promote_if">>): string[] {
  const ofScores = Object.entries(gate?.scores ?? {}).flatMap(([name, own]) =>
    [...promotionLines({ [name]: own }), ...parameterLines(own, ` on ${name}`)].map(
      (line) => line + (own.each_slice ? ", in every slice too" : ""),
    ),
  );
  const spotCheck = gate?.spot_check ? ["Only people's labels can pass a judged score"] : [];
  return [...parameterLines(gate ?? {}), ...ofScores, ...promotionLines(promote_if ?? {}), ...spotCheck];
}

function parameterLines(thresholds: Thresholds, suffix = ""): string[] {
  return (Object.keys(THRESHOLD_NAMES) as (keyof GateParameters)[]).flatMap((parameter) => {
    const required = thresholds[parameter];
    const bound = parameter === "noninferiority_margin" ? "margin" : "min";
    return required === undefined ? [] : `${thresholdName(parameter)}${suffix}: ${requirement({ bound, required })}`;
  });
}
