import { Button, Group, NativeSelect, Stack, Title } from "@mantine/core";
import { useState } from "react";
import type { Run, RunDiff } from "../../client/index.ts";
import { useGet } from "../data.ts";
import { useWhyNoContent } from "../report/downloads.tsx";
import { Answer, Question } from "../report/sample-card.tsx";
import { armName, count } from "../ui/format.ts";
import { Loaded } from "../ui/loaded.tsx";
import { Notice, Status } from "../ui/status.tsx";
import type { Compared } from "./compare-page.tsx";

type Flip = RunDiff["flipped"][number];

/** Each takes two requests. */
const CASES_AT_A_TIME = 5;

/** The answers whose scores flipped, each beside the earlier answer to the same case. */
export function Flips(compared: Compared) {
  const { flipped, regressed, improved } = compared.diff;
  const [shown, setShown] = useState(CASES_AT_A_TIME);
  const whyNoContent = new Set([useWhyNoContent(compared.before), useWhyNoContent(compared.after)]);
  const [kind, setKind] = useState("");
  const kinds = Map.groupBy(flipped, kindOf);
  const choices = [...kinds].map(([value, { length }]) => ({ value, label: `${value} (${count(length)})` }));
  const answers = [...Map.groupBy(kinds.get(kind) ?? flipped, ({ index, model }) => `${index} ${model}`)];
  const isCut = regressed + improved > flipped.length;
  if (answers.length === 0) return <Notice tone="info">No case flipped.</Notice>;
  return (
    <Stack component="section" aria-label="Cases that flipped">
      <div>
        <Title order={2}>Cases that flipped</Title>
        <div className="dimmed">
          Scores that got worse: {count(regressed)}. Scores that got better: {count(improved)}. The worse come first
          {isCut && `, and only the first ${count(flipped.length)} are listed`}.
        </div>
      </div>
      {choices.length > 1 && (
        <NativeSelect
          aria-label="Show"
          mr="auto"
          maw="100%"
          data={[{ value: "", label: "All flips" }, ...choices]}
          value={kind}
          onChange={({ target }) => {
            setKind(target.value);
            setShown(CASES_AT_A_TIME);
          }}
        />
      )}
      {[...whyNoContent].map(
        (reason) =>
          reason && (
            <Notice key={reason} tone="info">
              {reason.replace(/^This run/, "A run")}
            </Notice>
          ),
      )}
      {answers.slice(0, shown).map(([key, flips]) => (
        <FlipCard key={key} {...compared} flips={flips} />
      ))}
      {shown < answers.length && (
        <Button variant="default" mx="auto" onClick={() => setShown(shown + CASES_AT_A_TIME)}>
          Show more
        </Button>
      )}
    </Stack>
  );
}

const changeOf = ({ change, score }: Flip) => `${change === "regressed" ? "Worse" : "Better"} on ${score}`;
const kindOf = (flip: Flip) => `${changeOf(flip)}: ${armName(flip.model)}`;

function useSample(run: Run, index: number) {
  const query = { cursor: String(index), limit: 1, with_content: !useWhyNoContent(run) };
  const { data, error } = useGet("/v1/evals/{id}/samples", { params: { id: run.id }, query });
  return { sample: data?.data[0], error };
}

/** `flips` are those of one answer. */
function FlipCard({ before, after, diff, flips }: Compared & { flips: Flip[] }) {
  const { index, against_index, source_id, model } = flips[0] as Flip;
  const against = diff.per_model.find((arm) => arm.model === model)?.against;
  const [earlier, later] = [useSample(before, against_index), useSample(after, index)];
  const samples = {
    data: earlier.sample && later.sample && ([earlier.sample, later.sample] as const),
    error: earlier.error ?? later.error,
  };
  return (
    <Stack component="article" className="card sample" gap="sm" aria-label={`${source_id}, ${armName(model)}`}>
      <Group gap={6}>
        <span className="caption">{source_id}</span>
        {flips.map((flip) => (
          <Status key={flip.score} tone={flip.change === "regressed" ? "bad" : "info"} label={changeOf(flip)} />
        ))}
      </Group>
      <Loaded query={samples}>
        {([was, is]) => {
          const sides = [
            { name: "Before", run: before, sample: was, arm: was.arms.find((arm) => arm.model === against) },
            { name: "After", run: after, sample: is, arm: is.arms.find((arm) => arm.model === model) },
          ];
          return (
            <>
              <Question sample={is.prompt ? is : was} />
              <div className="columns">
                {sides.map(({ name, arm, ...side }) => arm && <Answer key={name} {...side} arm={arm} side={name} />)}
              </div>
            </>
          );
        }}
      </Loaded>
    </Stack>
  );
}
