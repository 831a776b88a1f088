import { Table, Text } from "@mantine/core";
import type { Calibration } from "../../client/index.ts";
import { count, exactHundredths, hundredths, plural } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { EXAMPLE, projectLabels } from "./label-value.ts";

export function MoreLabels({ calibration }: { calibration: Calibration }) {
  const body = projectLabels(calibration).map(({ labels, reach, switchSamples }, position) => [
    count(labels) + (position === 0 ? " (now)" : ""),
    reach === null ? "Refused" : `±${hundredths(reach)} pts`,
    switchSamples === null ? "Not possible" : plural(switchSamples, "sample"),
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
