import { Table, Text } from "@mantine/core";
import type { Calibration } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { count, exactHundredths, hundredths } from "../ui/format.ts";
import { Figure, IntervalPlot } from "../ui/intervals.tsx";
import { Captioned, Section } from "../ui/layout.tsx";
import { EXAMPLE, projectLabels } from "./calibration.ts";

export function Accuracy({ calibration }: { calibration: Calibration }) {
  const { tpr, tpr_ci, tnr, tnr_ci, youden, youden_ci, unscored } = calibration;
  const rows = [
    { label: "Passes good answers (TPR)", value: tpr, ci: tpr_ci, missing: "No pass labels" },
    { label: "Fails bad answers (TNR)", value: tnr, ci: tnr_ci, missing: "No fail labels" },
  ];
  return (
    <div className="columns">
      <Section
        title="Verdicts against labels"
        about={unscored > 0 && `It gave no verdict on ${counted(unscored, "answer")}.`}
      >
        <ConfusionMatrix {...calibration} />
      </Section>
      <Section title="How often it is right">
        <IntervalPlot rows={rows} />
        <Text>
          Signal (Youden's J): <Figure value={youden} ci={youden_ci} />.{" "}
          <span className="dimmed">A guess has 0%, and a perfect judge 100%.</span>
        </Text>
      </Section>
    </div>
  );
}

function ConfusionMatrix({ tp, fn, fp, tn }: Calibration) {
  return (
    <table className="confusion" aria-label="Confusion matrix">
      <thead>
        <tr>
          <td />
          <th scope="col">Judge: pass</th>
          <th scope="col">Judge: fail</th>
        </tr>
      </thead>
      <tbody>
        <tr>
          <th scope="row">Label: pass</th>
          <Cell value={tp} />
          <Cell value={fn} mistake="wrongly failed" />
        </tr>
        <tr>
          <th scope="row">Label: fail</th>
          <Cell value={fp} mistake="wrongly passed" />
          <Cell value={tn} />
        </tr>
      </tbody>
    </table>
  );
}

function Cell({ value, mistake }: { value: number; mistake?: string }) {
  return (
    <td data-tone={mistake && value > 0 ? "bad" : "neutral"}>
      <Captioned caption={mistake ?? "agreed"}>
        <strong>{count(value)}</strong>
      </Captioned>
    </td>
  );
}

export function MoreLabels({ calibration }: { calibration: Calibration }) {
  const body = projectLabels(calibration).map(({ labels, reach, switchSamples }, position) => [
    count(labels) + (position === 0 ? " (now)" : ""),
    reach === null ? "Refused" : `±${hundredths(reach)} pts`,
    switchSamples === null ? "Not possible" : counted(switchSamples, "sample"),
  ]);
  if (body.length === 0) return null;
  return (
    <Section title="What more labels would buy" about="If the judge went on erring as it has.">
      <Table
        aria-label="What more labels would buy"
        horizontalSpacing={6}
        data={{ head: ["Labels", "Corrected rate", "A switch test needs"], body }}
      />
      <Text size="xs" c="dimmed">
        The corrected rate is of {count(EXAMPLE.samples)} samples from a model that is right{" "}
        {exactHundredths(EXAMPLE.trueRate)}% of the time. The switch test is between equally good models whose verdicts
        differ on {exactHundredths(EXAMPLE.disagreement)}% of prompts, with a margin of{" "}
        {exactHundredths(EXAMPLE.margin)} points.
      </Text>
    </Section>
  );
}
