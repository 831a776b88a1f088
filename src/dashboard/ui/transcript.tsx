import { Anchor } from "@mantine/core";
import { useState } from "react";
import type { Message } from "../../client/index.ts";
import { callsOf, renderWithCalls } from "../../core/answers/final-answer.ts";
import { contentParts, messageText } from "../../core/chat.ts";
import { count } from "./format.ts";

/** A case may be a megabyte long, and a page holds many. */
const PREVIEW_CHARACTERS = 1200;

interface PassageProps {
  label: string;
  text: string | null | undefined;
  /** For a reader who must see it all to decide. */
  whole?: boolean;
}

/** Text that a model or a user wrote. It is only ever text: no Markdown, no links and no images. */
export function Passage({ label, text, whole }: PassageProps) {
  const [isOpened, setOpened] = useState(false);
  if (text === null || text === undefined) return null;
  const isCut = !whole && !isOpened && text.length > PREVIEW_CHARACTERS;
  return (
    <div className="passage">
      <div className="caption">{label}</div>
      <div dir="auto">
        {isCut ? `${text.slice(0, PREVIEW_CHARACTERS)}…` : text || <span className="dimmed">(empty)</span>}
      </div>
      {isCut && (
        <Anchor component="button" size="xs" onClick={() => setOpened(true)}>
          Show all {count(text.length)} characters
        </Anchor>
      )}
    </div>
  );
}

/** In a list the same instructions open every prompt, so they are folded away unless `withInstructions`. */
export function Transcript({ messages, withInstructions }: { messages: Message[]; withInstructions?: boolean }) {
  return messages.map((message, position) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: a message's position is its only identity
    <Turn key={position} message={message} isFolded={message.role === "system" && !withInstructions} />
  ));
}

function Turn({ message, isFolded }: { message: Message; isFolded: boolean }) {
  const passage = <Passage label={message.role} text={textOf(message)} />;
  if (!isFolded) return passage;
  return (
    <details>
      <summary className="caption">System prompt</summary>
      {passage}
    </details>
  );
}

function textOf(message: Message): string {
  const attachments = contentParts(message).flatMap(({ type, text }) => (text === undefined ? `[${type}]` : []));
  return renderWithCalls([messageText(message), ...attachments].join(" "), callsOf(message));
}
