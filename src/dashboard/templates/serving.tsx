// What serves a published template in a project that requires evals.
import type { Serving } from "../../client/index.ts";
import { moment } from "../ui/format.ts";
import { Notice, type StatusLabel } from "../ui/status.tsx";

export const SERVING: Record<Serving["status"], StatusLabel> = {
  tested: { tone: "good", label: "Tested" },
  overridden: { tone: "bad", label: "Overridden" },
  untested: { tone: "warning", label: "Untested" },
};

/** The names that a call may use, as a phrase. */
export function servedBy({ models, auto_route }: Pick<Serving, "models" | "auto_route">): string {
  if (models === null) return "any model";
  return (
    models.map((model) => (model === "auto" ? `auto (${auto_route.join(", then ")})` : model)).join(", ") || "no model"
  );
}

export function ServingFlags({ status, overrides }: Serving) {
  return (
    <>
      {status === "untested" && (
        <Notice>
          The live version was published before this project required evals, so any model may serve it, tested or not.
          Run its suites and publish it again.
        </Notice>
      )}
      {overrides.map(({ kind, subject, reason, actor, at }) => (
        <Notice key={`${kind} ${subject}`} tone="bad">
          {actor} changed {kind === "model" ? `the model ${subject}` : "the routing policy"} by an override,{" "}
          {moment(at)}: “{reason}”. To clear this, choose the published version below and run its suites.
        </Notice>
      ))}
    </>
  );
}
