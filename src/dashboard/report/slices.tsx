import { NativeSelect, Stack } from "@mantine/core";
import { useState } from "react";
import type { Results, Run, Scorer } from "../../client/index.ts";
import { counted, gravest } from "../../core/gate/wording.ts";
import { armName, count } from "../ui/format.ts";
import { IntervalPlot, type PlotRow } from "../ui/intervals.tsx";
import { Section } from "../ui/layout.tsx";
import { BASES, checksOn, decidedArms, figureOf, intervalsNote, type Slice, thresholdsOf, toneOf } from "./scores.ts";

/** One score at a time, with a plot for each key that the run was sliced by. */
export function Slices({ run, results }: { run: Run; results: Results }) {
  const checks = run.gate_result?.checks ?? [];
  const worst = gravest(checks.filter(({ slice }) => slice)) ?? gravest(checks);
  const [name, setName] = useState(worst?.score ?? run.scorers[0]?.name);
  const scorer = run.scorers.find((each) => each.name === name);
  if (!scorer) return null;
  const names = run.scorers.map((each) => each.name);
  return (
    <Stack>
      {names.length > 1 && (
        <NativeSelect
          label="Score"
          mr="auto"
          data={names}
          value={name}
          onChange={({ target }) => setName(target.value)}
        />
      )}
      {[...Map.groupBy(results.slices, ({ key }) => key)].map(([key, slices]) => (
        <SlicePlot key={key} title={`By ${key}`} total={results.sample_count} {...{ run, scorer, slices }} />
      ))}
    </Stack>
  );
}

interface SlicePlotProps {
  title: string;
  run: Run;
  scorer: Scorer;
  slices: Slice[];
  total: number;
}

function SlicePlot({ title, run, scorer, slices, total }: SlicePlotProps) {
  const sign = run.lower_is_better.includes(scorer.name) ? -1 : 1;
  const ownChecks = run.gate_result?.checks ?? [];
  const decided = decidedArms(run).map(({ label }) => label);
  const groups = slices.map((slice) => {
    const figures = run.arms.flatMap(({ label }) => {
      const figure = figureOf(run, scorer, label, slice);
      return figure ? { ...figure, model: label } : [];
    });
    const rates = figures.flatMap(({ model, value }) =>
      decided.includes(model) && value !== null ? sign * value : [],
    );
    return { slice, figures, rank: Math.min(...rates, 2) };
  });
  const all = groups.flatMap(({ figures }) => figures);
  const bases = [...new Set(all.flatMap(({ basis, value }) => (value === null ? [] : basis)))];
  const rows = groups
    .sort((a, b) => a.rank - b.rank)
    .flatMap(({ slice, figures }) =>
      figures.map(
        ({ model, ...figure }): PlotRow => ({
          ...figure,
          group: `${slice.value} (${count(slice.sample_count)})`,
          label: [run.arms.length > 1 && armName(model), bases.length > 1 && BASES[figure.basis]]
            .filter(Boolean)
            .join(", "),
          tone: toneOf(checksOn(ownChecks, scorer, slice).filter((check) => check.model === model)),
          faint: !decided.includes(model),
        }),
      ),
    );
  const tests = all.flatMap(({ checks }) => checks);
  const outside = total - slices.reduce((sum, { sample_count }) => sum + sample_count, 0);
  const [basis] = bases.length === 1 ? bases : [];
  const notes = [
    `The ${scorer.kind === "pairwise" ? "win rate" : "rate"} of ${scorer.name}${basis ? ` (${BASES[basis]})` : ""}, the worst slice first, with its number of samples.`,
    intervalsNote(tests),
    rows.some(({ tone }) => tone)
      ? "A colour is that of the slice's worst check, which may be a margin against the baseline."
      : "No threshold tests these rates, and among many slices one may look bad by chance.",
    outside > 0 && `Left out for having no value: ${counted(outside, "sample")}.`,
  ];
  return (
    <Section title={title} about={notes.filter(Boolean).join(" ")}>
      <IntervalPlot rows={rows} thresholds={thresholdsOf(tests)} />
    </Section>
  );
}
