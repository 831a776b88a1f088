import { Group } from "@mantine/core";
import { useLocation } from "wouter";
import type { Run } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton } from "../ui/buttons.tsx";
import { splitReportPath } from "./address.ts";

export function Removal({ run: { id, content } }: { run: Run }) {
  const { api } = useSession();
  const [location, navigate] = useLocation();
  const { page } = splitReportPath(location);
  const params = { id };
  return (
    <Group gap="xs">
      <ConfirmButton
        label="Erase the text"
        title="Erase this run's text?"
        scope="evals:write"
        disabledReason={(content === "erased" || content === "not_kept") && "It holds no prompts or answers."}
        consequence="Its prompts, answers and reasons are erased for good, with those of runs that reused its answers. Its results and evidence stay valid."
        perform={() => api.delete("/v1/evals/{id}/content", { params })}
      />
      <ConfirmButton
        label="Delete the run"
        title="Delete this run?"
        scope="evals:write"
        consequence="This deletes its answers, results, reports and spot checks for good, and erases the text of runs that reused its answers. It still counts as a try, and the audit log keeps its rows."
        perform={() =>
          api.delete("/v1/evals/{id}", { params }).then(() => navigate(page.includes(id) ? "/runs" : page))
        }
      />
    </Group>
  );
}
