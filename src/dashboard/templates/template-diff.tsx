// biome-ignore-all lint/suspicious/noArrayIndexKey: lines and words have no identity but their position
import { useMemo } from "react";
import type { Message } from "../../client/index.ts";
import { useGet } from "../data.ts";
import { Loaded } from "../ui/loaded.tsx";
import { NeedsScope } from "../ui/status.tsx";
import { type DiffLine, diffMessages } from "./diff-lines.ts";

/** A version, with what changed since `base` marked. Without a base, nothing is marked. */
export function TemplateDiff({ id, base, version }: { id: string; base: number | null; version: number }) {
  const before = useGet("/v1/templates/{id}/versions/{version}", { params: { id, version: String(base ?? version) } });
  const after = useGet("/v1/templates/{id}/versions/{version}", { params: { id, version: String(version) } });
  const [old, next] = [before.data?.messages, after.data?.messages];
  return (
    <NeedsScope scope="content:read" what="the prompt">
      <Loaded query={{ data: (old && next && { old, next }) ?? undefined, error: after.error ?? before.error }}>
        {(messages) => <MessageDiff {...messages} />}
      </Loaded>
    </NeedsScope>
  );
}

export function MessageDiff({ old, next }: { old: Message[]; next: Message[] }) {
  return <Diff lines={useMemo(() => diffMessages(old, next), [old, next])} />;
}

export function Diff({ lines }: { lines: DiffLine[] }) {
  return (
    <div className="diff">
      {lines.map((line, position) => (
        <Row key={position} {...line} />
      ))}
    </div>
  );
}

const CHANGES = {
  added: { Tag: "ins", sign: "+", tone: "good" },
  removed: { Tag: "del", sign: "−", tone: "bad" },
  none: { Tag: "span", sign: " ", tone: undefined },
} as const;

function Row({ change, isRole, text, words }: DiffLine) {
  const { Tag, sign, tone } = CHANGES[change ?? "none"];
  return (
    <div data-tone={tone} data-role={isRole}>
      <span>{sign}</span>
      <Tag>
        {words?.map((word, position) => (word.isChanged ? <mark key={position}>{word.text}</mark> : word.text)) ?? text}
      </Tag>
    </div>
  );
}
