import { useAll } from "../data.ts";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { TRUST } from "./calibration.ts";

/** A warning that names the judges of a model, if it has any. */
export function JudgesAffected({ name, consequence }: { name: string; consequence: string }) {
  return (
    <Loaded query={useAll("/v1/criteria", {})}>
      {(all) => {
        const judges = all.filter(({ judge_model }) => judge_model === name);
        const names = judges.map((judge) => `${judge.name} (${TRUST[judge.trust].label.toLowerCase()})`);
        return names.length > 0 && <Notice>{`${consequence} ${names.join(", ")}.`}</Notice>;
      }}
    </Loaded>
  );
}
