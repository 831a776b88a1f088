import { Group, Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";
import type { Run, RunSample, Scorer } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { armName, asText, count } from "../ui/format.ts";
import { NamedLink } from "../ui/pickers.tsx";
import { Status, type StatusLabel } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { isJudged, scoreIn } from "./scores.ts";
import { assertionName, capitalized, INCOMPLETE } from "./wording.ts";

type Arm = RunSample["arms"][number];
type Comparison = RunSample["comparisons"][number];

/** One prompt, with each arm's answer side by side. */
export function SampleCard({ run, sample }: { run: Run; sample: RunSample }) {
  const { index, source_id, repeat, slices = {}, arms } = sample;
  const place = [
    `Sample ${count(index + 1)}`,
    source_id,
    repeat && `repeat ${repeat}`,
    ...Object.entries(slices).map(([key, value]) => `${key}: ${value}`),
  ];
  return (
    <Stack component="article" className="card sample" gap="sm" aria-label={`Sample ${source_id}`}>
      <div className="caption">{place.filter(Boolean).join(" · ")}</div>
      <Question sample={sample} />
      <div className="columns">
        {arms.map((arm) => (
          <Answer key={arm.model} {...{ run, sample, arm }} />
        ))}
      </div>
    </Stack>
  );
}

export function Question({ sample: { prompt, reference, rubric } }: { sample: RunSample }) {
  return (
    <>
      <Transcript messages={prompt ?? []} />
      <Passage label="Expected" text={reference === null ? null : asText(reference)} />
      <Passage label="Rubric" text={rubric} />
    </>
  );
}

interface AnswerProps {
  run: Run;
  sample: RunSample;
  arm: Arm;
  /** Set where it stands beside another run's answer, and not beside its own baseline's. */
  side?: string;
}

export function Answer({ run, sample, arm, side }: AnswerProps) {
  const { context = [], steps = [], served_by } = arm;
  const title = (side ? `${side}: ` : "") + armName(arm.model);
  const comparison = side ? undefined : sample.comparisons.find(({ model }) => model === arm.model);
  const isCompared = comparison && !run.suite && (run.criterion !== null || run.rubric !== null);
  const outcomes = [...outcomesOf(run, sample, arm), ...(isCompared ? [OUTCOMES[comparison.outcome]] : [])];
  const hasOneJudge = run.scorers.filter(isJudged).length === 1;
  return (
    <Stack className="well" gap="xs">
      <Group gap={6}>
        <Text fw={600} mr="auto">
          {title} {served_by !== null && served_by !== arm.model && <span className="caption">by {served_by}</span>}
        </Text>
        {outcomes.map((outcome) => (
          <Status key={outcome.label} {...outcome} />
        ))}
      </Group>
      {arm.reused_from && (
        <div className="caption">
          Reused from <NamedLink id={arm.reused_from} />
        </div>
      )}
      {context.length > 0 && (
        <Folded summary={`Context: ${counted(context.length, "passage")}`}>
          {context.map((text, position) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: a passage's position is its only identity
            <Passage key={position} label={`Passage ${position + 1}`} text={text} />
          ))}
        </Folded>
      )}
      {steps.length > 0 && (
        <Folded summary={`${counted(steps.length, "step")} before the answer`}>
          <Transcript withInstructions messages={steps} />
        </Folded>
      )}
      <Passage label="Answer" text={arm.answer} />
      <Passage label="Error" text={arm.error_detail} />
      <Passage label={hasOneJudge ? "The judge's reason" : `The reason on ${run.criterion?.name}`} text={arm.reason} />
      {Object.entries(arm.metric_reasons ?? {}).map(([name, reason]) => (
        <Passage key={name} label={`The reason on ${name}`} text={reason} />
      ))}
      {comparison?.orderings.map(({ order }, position) => (
        <Passage
          key={order}
          label={`The judge, with this answer shown ${order === "ab" ? "second" : "first"}`}
          text={comparison.reasons?.[position]}
        />
      ))}
      <Sent {...{ run, sample, arm }} />
    </Stack>
  );
}

/** The prompts above are as they were written. These are as they left the server. */
function Sent({ run, sample, arm }: AnswerProps) {
  const isLive = run.arms.some(({ label, source }) => label === arm.model && source.kind === "model");
  const messages = arm.sent ?? arm.prompt ?? sample.prompt;
  const instructions = Object.entries(sample.instructions ?? {});
  return (
    <>
      {isLive && messages && (
        <Folded summary={`What the model was sent${arm.sent ? ", after redaction" : ""}`}>
          <Transcript withInstructions messages={messages} />
          <Passage label="Tools on offer" text={sample.tools && asText(sample.tools)} />
          <Passage label="Parameters" text={sample.params && asText(sample.params)} />
        </Folded>
      )}
      {arm.sent_to_judge && (
        <Folded summary="What the judge was sent, after redaction">
          <Transcript withInstructions messages={arm.sent_to_judge} />
        </Folded>
      )}
      {instructions.length > 0 && (
        <Folded summary="The judge's prompt for this case">
          {instructions.map(([name, text]) => (
            <Passage key={name} label={`On ${name}`} text={text} />
          ))}
        </Folded>
      )}
    </>
  );
}

function Folded({ summary, children }: { summary: string; children: ReactNode }) {
  return (
    <details className="folded">
      <summary>{summary}</summary>
      <Stack gap="xs">{children}</Stack>
    </details>
  );
}

const OUTCOMES: Record<Comparison["outcome"], StatusLabel> = {
  win: { tone: "good", label: "Win" },
  loss: { tone: "bad", label: "Loss" },
  tie: { tone: "neutral", label: "Tie" },
  unscored: { tone: "unsure", label: "Pair unscored" },
};

function outcomesOf(run: Run, sample: RunSample, arm: Arm): StatusLabel[] {
  if (arm.status === "failed") return [{ tone: "unsure", label: `No answer: ${arm.error}` }];
  const gap = INCOMPLETE[arm.incomplete ?? (arm.truncated ? "truncated" : "")];
  const outcomes = run.scorers.flatMap((scorer): StatusLabel | StatusLabel[] => {
    const held = scoreIn(arm.scores, scorer.name);
    if (held === undefined) return [];
    if (held === null) {
      const cause = scoreIn(arm.score_errors, scorer.name) ?? arm.error;
      return { tone: "unsure", label: `${scorer.name} unscored${cause ? `: ${cause}` : ""}` };
    }
    if (scorer.kind === "assertions" && !held) return failedAssertions(sample.assertions ?? run.assertions, arm);
    return {
      tone: held === run.lower_is_better.includes(scorer.name) ? "bad" : "good",
      label: labelOf(run, scorer, held),
    };
  });
  return gap ? [{ tone: "warning", label: capitalized(gap) }, ...outcomes] : outcomes;
}

function failedAssertions(assertions: Run["assertions"], { assertions: held }: Arm): StatusLabel[] {
  const names = held.flatMap((isHeld, position) => {
    const assertion = assertions[position];
    return isHeld ? [] : assertion ? assertionName(assertion) : "an assertion of the case";
  });
  return [...new Set(names)].map((name) => ({ tone: "bad", label: `Fails ${name}` }));
}

function labelOf({ scorers }: Run, { kind, name }: Scorer, held: boolean): string {
  if (kind === "assertions") return "Passes the assertions";
  if (kind === "pii_leak") return held ? "Leaks personal data" : "No leak";
  if (kind === "supplied") return `${name}: ${held}`;
  if (kind === "judge" && scorers.filter(isJudged).length === 1) return `Judged ${held ? "pass" : "fail"}`;
  return `${held ? "Meets" : "Misses"} ${name}`;
}
