import { SampleContent, type SampleLineage } from "../run/lineage.ts";

/** A sample with its text beside the outcomes that the text explains. The salt is left to the caller. */
export function withText(entry: SampleLineage, content: SampleContent) {
  const { prompt, tools, rubric, reference } = content;
  const arms = entry.arms.map((arm, position) => ({ ...arm, ...content.arms[position] }));
  const comparisons = entry.comparisons.map((each, position) => ({ ...each, ...content.comparisons[position] }));
  return { ...entry, prompt, tools, rubric, reference, arms, comparisons };
}

const { arms: ArmTexts, comparisons: ComparisonTexts, ...SampleText } = SampleContent.shape;

/** The members that `shape` names, and all the others. */
function divide(value: object, shape: object): [named: object, others: object] {
  const { named = [], others = [] } = Object.groupBy(Object.entries(value), ([key]) =>
    Object.hasOwn(shape, key) ? "named" : "others",
  );
  return [Object.fromEntries(named), Object.fromEntries(others)];
}

/** Undoes `withText` for a sample that has its salt. Every member lands in one half, so some digest covers it. */
export function splitText(sample: SampleLineage): { entry: SampleLineage; content: SampleContent } {
  const [text, outcomes] = divide(sample, SampleText);
  const arms = sample.arms.map((arm) => divide(arm, ArmTexts.element.shape));
  const comparisons = sample.comparisons.map((each) => divide(each, ComparisonTexts.element.shape));
  const half = (side: 0 | 1) => ({
    arms: arms.map((each) => each[side]),
    comparisons: comparisons.map((each) => each[side]),
  });
  return { entry: { ...outcomes, ...half(1) } as SampleLineage, content: { ...text, ...half(0) } as SampleContent };
}
