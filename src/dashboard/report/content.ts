import type { Run } from "../../client/index.ts";
import { useSession } from "../session/session.ts";

/** Why this key cannot have the run's prompts and answers, or false if it can. */
export function useContentObstacle({ content, status }: Run): string | false {
  const { can, workspace } = useSession();
  if (!can("content:read")) return "Prompts and answers need a key with the scope content:read.";
  if (content === "erased") return "This run's prompts and answers were erased.";
  if (!workspace.request_logging) return "Prompts and answers are shown only while logging is on. See Settings.";
  const isGone = content === "not_kept" && status !== "RUNNING";
  return isGone && "This run did not keep its prompts and answers, as logging was off when it started.";
}
