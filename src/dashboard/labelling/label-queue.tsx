// The keyboard queue, for a judge's labels and for a spot check's.
import { Button, Group, Stack, Text, TextInput } from "@mantine/core";
import { type HotkeyItem, useHotkeys } from "@mantine/hooks";
import { type ReactNode, useRef, useState } from "react";
import type { Message } from "../../client/index.ts";
import { MAX_CRITIQUE_LENGTH } from "../../core/limits.ts";
import { isRefusal } from "../data.ts";
import { ErrorMessage } from "../ui/errors.tsx";
import { asText, count } from "../ui/format.ts";
import { Spinner } from "../ui/loaded.tsx";
import { Notice, Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { type Choice, type Item, type Queue, type Source, useQueue } from "./use-queue.ts";

interface LabelQueueProps extends Source {
  /** How far everyone's labels have come, as a sentence. */
  total: ReactNode;
  /** Shown when there is nothing more to draw. */
  end(queue: Queue): ReactNode;
}

export function LabelQueue({ total, end, ...source }: LabelQueueProps) {
  const queue = useQueue(source);
  const { current, last, drawError } = queue;
  const [isPair, setPair] = useState(false);
  if (current?.answer_a !== undefined && !isPair) setPair(true);
  function withoutItem() {
    if (isRefusal(drawError)) return <ErrorMessage error={drawError} />;
    if (drawError)
      return <Notice tone="waiting">The server is not answering. More answers will appear when it does.</Notice>;
    return queue.isExhausted ? end(queue) : <Spinner />;
  }
  return (
    <Stack>
      {current ? <ItemToLabel key={current.item_id} {...current} /> : withoutItem()}
      {(current || last) && (
        <Stack className="label-keys" gap="xs">
          <Keys queue={queue} verdicts={isPair ? PAIR_VERDICTS : VERDICTS} />
          <Text size="xs" c="dimmed" role="status">
            {last && `Last: ${last.choice}. `}
            {count(queue.labelled)} labelled in this sitting. {total}
          </Text>
        </Stack>
      )}
    </Stack>
  );
}

interface ChoiceKey {
  key: string;
  label: string;
  choice: Choice;
  color?: string;
}

const VERDICTS: ChoiceKey[] = [
  { key: "P", label: "Pass", choice: "pass", color: "#1a7a44" },
  { key: "F", label: "Fail", choice: "fail", color: "red.9" },
];
const PAIR_VERDICTS: ChoiceKey[] = [
  { key: "A", label: "A is better", choice: "A", color: "indigo" },
  { key: "B", label: "B is better", choice: "B", color: "indigo" },
  { key: "T", label: "Tie", choice: "tie" },
];
const SKIP: ChoiceKey = { key: "S", label: "Skip", choice: "skip" };

function Keys({ queue, verdicts }: { queue: Queue; verdicts: ChoiceKey[] }) {
  const noteField = useRef<HTMLInputElement>(null);
  const choose = (choice: Choice) => () => {
    queue.choose(choice);
    scrollTo(0, 0);
  };
  const keys = [
    ...[...verdicts, SKIP].map((each) => ({ ...each, press: choose(each.choice), disabled: !queue.current })),
    { key: "U", label: "Undo", color: undefined, press: queue.undo, disabled: !queue.canUndo },
  ];
  // A key that is held down, or pressed over a dialog, must not label what nobody has read.
  const isMeant = ({ repeat }: KeyboardEvent) => !repeat && !document.querySelector("[role=dialog]");
  useHotkeys([
    ...keys.map(({ key, press }): HotkeyItem => [key, (event) => isMeant(event) && press()]),
    ["N", () => noteField.current?.focus()],
  ]);
  return (
    <Group gap="xs">
      {keys.map(({ key, label, press, color, disabled }) => (
        <Button
          key={key}
          variant={color ? "filled" : "default"}
          color={color}
          px="sm"
          disabled={disabled}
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
        maxLength={MAX_CRITIQUE_LENGTH}
        value={queue.note}
        onChange={({ target }) => queue.setNote(target.value)}
        onKeyDown={({ key, currentTarget }) => ["Enter", "Escape"].includes(key) && currentTarget.blur()}
      />
    </Group>
  );
}

function ItemToLabel(item: Item) {
  const { item_id, criterion, prompt, tools, rubric, expected, answer_a, answer_b } = item;
  const question = (
    <Stack className="card" gap="sm">
      <Transcript withInstructions messages={prompt} />
      <Passage label="Tools on offer" text={tools?.map((tool) => tool.function.name).join(", ") || null} />
      <Passage label="Expected" text={expected === undefined || expected === null ? null : asText(expected)} />
      <Passage whole label="Rubric" text={criterion === null ? null : rubric} />
    </Stack>
  );
  return (
    <>
      <Notice tone="info">
        <Passage whole label="Go by this" text={criterion ?? rubric} />
      </Notice>
      {answer_a === undefined ? (
        <article className="columns to-label" aria-label={item_id}>
          {question}
          <Answer label="The answer to label" {...item} />
        </article>
      ) : (
        <Stack component="article" className="to-label" aria-label={item_id}>
          {question}
          <div className="columns">
            <Answer label="Answer A" answer={answer_a} context={item.context_a} steps={item.steps_a} />
            <Answer label="Answer B" answer={answer_b} context={item.context_b} steps={item.steps_b} />
          </div>
        </Stack>
      )}
    </>
  );
}

interface AnswerProps {
  label: string;
  answer?: string;
  context?: string[];
  steps?: Message[];
  isCutOff?: boolean;
}

function Answer({ label, answer, context = [], steps = [], isCutOff }: AnswerProps) {
  return (
    <Stack className="card" gap="sm">
      <Stack gap="sm" align="flex-start" fz="1rem">
        <Passage whole label={label} text={answer ?? "(erased)"} />
        {isCutOff && <Status tone="warning" label="Cut off" />}
      </Stack>
      {steps.length > 0 && (
        <Stack className="well" gap="xs">
          <Text fw={600}>The steps before it</Text>
          <Transcript withInstructions messages={steps} />
        </Stack>
      )}
      {context.length > 0 && (
        <Stack className="well" gap="xs">
          <Text fw={600}>What was retrieved for it</Text>
          {context.map((text, position) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: a passage's position is its only identity
            <Passage key={position} label={`Passage ${position + 1}`} text={text} />
          ))}
        </Stack>
      )}
    </Stack>
  );
}
