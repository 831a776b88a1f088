import { Fragment, type ReactNode } from "react";
import { Link } from "wouter";
import { ApiError, ConnectionError } from "../../client/index.ts";
import { reword } from "./api-wording.ts";
import { NamedLink } from "./pickers.tsx";
import { Notice } from "./status.tsx";

/** A message of the API, with links in place of its routes and names in place of its ids. */
export function ApiText({ text }: { text: string }) {
  return reword(text).map((part, position) => {
    if (typeof part === "string") return part;
    const link = "id" in part ? <NamedLink id={part.id} /> : <Link href={part.href}>{part.label}</Link>;
    // biome-ignore lint/suspicious/noArrayIndexKey: a part's position is its only identity
    return <Fragment key={position}>{link}</Fragment>;
  });
}

/** The first line of an error. `atField` leaves out the field's name, for a message that is shown beside it. */
export function errorText(error: Error, { atField = false } = {}): ReactNode {
  if (error instanceof ConnectionError) return "The server did not answer. Check your connection, and try again.";
  if (!(error instanceof ApiError)) return error.message;
  if (error.status >= 500 && error.code === "internal_error")
    return `The server failed. Try again. (${error.requestId})`;
  if (error.message.includes("Idempotency-Key"))
    return "An earlier try was saved after all, without your later changes.";
  if (error.message.includes("If-Match")) return "Someone else changed this just now, so nothing was saved. Try again.";
  const [cause = ""] = error.message.split("\n");
  const prefix = `${error.param}: `;
  return <ApiText text={atField && cause.startsWith(prefix) ? cause.slice(prefix.length) : cause} />;
}

/** For an uploaded file, the message has a further line for each faulty one. */
export function ErrorMessage({ error }: { error: Error | null }) {
  if (!error) return null;
  const [, ...faults] = error.message.split("\n");
  return (
    <Notice tone="bad" role="alert">
      {errorText(error)}
      {faults.length > 0 && (
        <ul>
          {faults.map((fault) => (
            <li key={fault}>{fault}</li>
          ))}
        </ul>
      )}
    </Notice>
  );
}

export function Warnings({ warnings }: { warnings: { message: string }[] }) {
  return warnings.map(({ message }) => (
    <Notice key={message}>
      <ApiText text={message} />
    </Notice>
  ));
}
