import { Group } from "@mantine/core";
import type { Run } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton } from "../ui/buttons.tsx";

export function Removal({ run: { id, content } }: { run: Run }) {
  const { api } = useSession();
  const params = { id };
  return (
    <Group gap="xs">
      <ConfirmButton
        label="Erase the text"
        title="Erase this run's text?"
        scope="evals:write"
        disabledReason={(content === "erased" || content === "not_kept") && "It holds no prompts or answers."}
        consequence="Its prompts, answers and reasons are erased for good. Its results and evidence stay valid."
        perform={() => api.delete("/v1/evals/{id}/content", { params })}
      />
    </Group>
  );
}
