import { Stack } from "@mantine/core";
import type { Log } from "../../client/index.ts";
import { finalAnswer } from "../../core/answers/final-answer.ts";
import { Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";

/** A log as a judge is shown it: the prompt, the tools on offer, and the final answer without its reasoning. */
export function LoggedAnswer({ log: { request_id, messages, tools, response, finish_reason } }: { log: Log }) {
  const answer =
    response && finalAnswer({ message: response, finish_reason }, { hasTools: Boolean(tools?.length), stored: true });
  return (
    <article className="columns to-label" aria-label={request_id}>
      <Stack className="card" gap="sm">
        <Transcript withInstructions messages={messages ?? []} />
        <Passage label="Tools on offer" text={tools?.map((tool) => tool.function.name).join(", ") || null} />
      </Stack>
      <Stack className="card" gap="sm" align="flex-start" fz="1rem">
        <Passage whole label={`The answer to label · ${request_id}`} text={answer?.text ?? "(erased)"} />
        {answer?.truncated && <Status tone="warning" label="Cut off" />}
      </Stack>
    </article>
  );
}
