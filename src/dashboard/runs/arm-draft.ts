import { randomId } from "@mantine/hooks";
import type { NewRun } from "../../client/index.ts";

/** An arm's field takes a model's name or one of these, which say where stored answers are. */
export const STORED_ANSWERS = "Stored answers";
const STORED_PREFIX = "Stored: ";
export const storedChoice = (output: string) => STORED_PREFIX + output;

export const newArm = (source = "") => ({
  key: randomId(),
  source,
  label: "",
  system: "",
  system_mode: "" as "" | "replace" | "prepend",
  template_id: "",
});
export type ArmDraft = ReturnType<typeof newArm>;

export const isStored = ({ source }: ArmDraft) => source === STORED_ANSWERS || source.startsWith(STORED_PREFIX);

export function armRequestsOf(arms: ArmDraft[], takesTemplates: boolean): NewRun["baseline_model"][] {
  return arms.map((arm, position) => {
    if (arm.source === STORED_ANSWERS) return "__stored__";
    if (isStored(arm)) return { stored: arm.source.slice(STORED_PREFIX.length), label: arm.label.trim() || undefined };
    const model = arm.source.trim();
    // One model may be tried with several prompts, and each arm needs a name of its own.
    const namesakes = arms.slice(0, position).filter(({ source, label }) => source.trim() === model && !label.trim());
    const system = arm.system.trim() ? arm.system : undefined;
    return {
      model,
      label: arm.label.trim() || (namesakes.length > 0 ? `${model} ${namesakes.length + 1}` : undefined),
      system,
      system_mode: (system && arm.system_mode) || undefined,
      template_id: (takesTemplates && arm.template_id) || undefined,
    };
  });
}
