import { Group, Stack, Text } from "@mantine/core";
import type { Disagreement } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { Paged } from "../ui/loaded.tsx";
import { Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";

export function Disagreements({ id }: { id: string }) {
  const disagreements = usePages("/v1/criteria/{id}/disagreements", { params: { id }, query: { limit: 5 } });
  return (
    <Paged query={disagreements} empty={<Text c="dimmed">The judge agreed with every label.</Text>}>
      {(items) => items.map((item) => <Item key={item.source_id} {...item} />)}
    </Paged>
  );
}

function Item({ source_id, label, verdict, prompt, answer, reason, critique }: Disagreement) {
  return (
    <Stack component="article" className="well" gap="xs" aria-label={source_id}>
      <Group justify="space-between" gap="xs">
        <span className="caption">{source_id}</span>
        <Status tone="warning" label={`Labelled ${label}, judged ${verdict}`} />
      </Group>
      {prompt === null && <Text c="dimmed">Its text is not kept: logging is off, or it was erased.</Text>}
      <div className="columns">
        <Stack gap="xs">
          <Transcript messages={prompt ?? []} />
        </Stack>
        <Stack gap="xs">
          <Passage label="Answer" text={answer} />
          <Passage label="The judge's reason" text={reason} />
          <Passage label="The label's note" text={critique} />
        </Stack>
      </div>
    </Stack>
  );
}
