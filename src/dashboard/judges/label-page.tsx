import { Button, Group, Stack, Text, TextInput } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { useRef } from "react";
import { Link } from "wouter";
import type { Criterion, Log } from "../../client/index.ts";
import { finalAnswer } from "../../core/answers/final-answer.ts";
import { isRefusal, useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "../ui/errors.tsx";
import { count } from "../ui/format.ts";
import { Empty, Page } from "../ui/layout.tsx";
import { Loaded, Spinner } from "../ui/loaded.tsx";
import { NeedsScope, Notice, Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { type Step, useLabelCounts, useLabelQueue, useLabelTally } from "./label-queue.ts";
import { useUnsavedLabels } from "./unsaved-labels.tsx";

type Queue = ReturnType<typeof useLabelQueue>;

export function LabelPage({ id }: { id: string }) {
  const query = useGet("/v1/criteria/{id}", { params: { id } });
  return (
    <Page
      title="Label answers"
      back={[query.data?.name ?? "Judge", `/judges/${id}`]}
      about="They come in random order, without the judge's verdict, so that your labels can measure it."
    >
      <NeedsScope scope="evals:write" what="the labelling queue">
        <Loaded query={query}>{(judge) => <Labelling judge={judge} />}</Loaded>
      </NeedsScope>
    </Page>
  );
}

function Labelling({ judge }: { judge: Criterion }) {
  const queue = useLabelQueue(judge.id);
  const counts = useLabelCounts(judge.id);
  const { current, last } = queue;
  return (
    <Stack>
      <Notice tone="info">{judge.judge_prompt}</Notice>
      {current ? <AnswerToLabel key={current.request_id} log={current} /> : <NoAnswer judge={judge} queue={queue} />}
      <Stack className="label-keys" gap="xs">
        <Keys queue={queue} />
        <Text size="xs" c="dimmed" role="status">
          {last && `${last.request_id}: ${last.choice}. `}
          {count(queue.labelled)} labelled in this sitting. {counts && `In all: ${counts}.`}
        </Text>
      </Stack>
    </Stack>
  );
}

function Keys({ queue }: { queue: Queue }) {
  const noteField = useRef<HTMLInputElement>(null);
  const choose = (choice: Step["choice"]) => () => {
    queue.choose(choice);
    scrollTo(0, 0);
  };
  const keys = [
    { key: "P", label: "Pass", press: choose("pass"), color: "#1a7a44", needs: queue.current },
    { key: "F", label: "Fail", press: choose("fail"), color: "red.9", needs: queue.current },
    { key: "S", label: "Skip", press: choose("skip"), needs: queue.current },
    { key: "U", label: "Undo", press: queue.undo, needs: queue.last },
  ];
  // A key that is held down must not label what nobody has read.
  useHotkeys([
    ...keys.map(({ key, press }): [string, (event: KeyboardEvent) => void] => [key, ({ repeat }) => repeat || press()]),
    ["N", () => noteField.current?.focus()],
  ]);
  return (
    <Group gap="xs">
      {keys.map(({ key, label, press, color, needs }) => (
        <Button
          key={key}
          variant={color ? "filled" : "default"}
          color={color}
          px="sm"
          disabled={!needs}
          onClick={press}
          aria-keyshortcuts={key}
          rightSection={<kbd aria-hidden>{key}</kbd>}
        >
          {label}
        </Button>
      ))}
      <TextInput
        ref={noteField}
        aria-label="Note"
        placeholder="N to add a note, Enter to leave it"
        flex="1 1 15rem"
        value={queue.note}
        onChange={({ target }) => queue.setNote(target.value)}
        onKeyDown={({ key, currentTarget }) => ["Enter", "Escape"].includes(key) && currentTarget.blur()}
      />
    </Group>
  );
}

function NoAnswer({
  judge: { id, population },
  queue: { drawError, isExhausted },
}: {
  judge: Criterion;
  queue: Queue;
}) {
  const tally = useLabelTally(id);
  const { unsaved } = useUnsavedLabels();
  const isLogging = useSession().workspace.request_logging;
  if (isRefusal(drawError)) return <ErrorMessage error={drawError} />;
  if (drawError)
    return <Notice tone="waiting">The server is not answering. More answers will appear when it does.</Notice>;
  if (!isExhausted) return <Spinner />;
  const remedy = (
    <>
      {population && ` tagged ${population}`},{" "}
      {!isLogging && (
        <>
          <Link href="/settings/logging">turn on logging</Link> and{" "}
        </>
      )}
      send traffic through the gateway, or import logs.
    </>
  );
  if (tally && tally.pass + tally.fail + unsaved.length === 0) {
    return (
      <Empty title="No logged answers to label">
        For answers{remedy} Or <Link href="/datasets">upload a dataset</Link> with the fields output and label, and
        calibrate on that.
      </Empty>
    );
  }
  return (
    <Empty title="Nothing is left to label">
      <Link href={`/judges/${id}`}>Go back and calibrate the judge</Link>. For more answers{remedy}
    </Empty>
  );
}

/** A log as a judge is shown it: the prompt, the tools on offer, and the final answer without its reasoning. */
function AnswerToLabel({ log: { request_id, messages, tools, response, finish_reason } }: { log: Log }) {
  const answer =
    response &&
    finalAnswer(
      { message: response, finish_reason },
      { hasTools: Boolean(tools?.length), stored: true, prompt: messages ?? [] },
    );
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
