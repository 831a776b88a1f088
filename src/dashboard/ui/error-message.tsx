import { ApiError } from "../../client/index.ts";
import { Notice } from "./status.tsx";

/** The API's own words, and for an uploaded file each faulty line. */
export function ErrorMessage({ error }: { error: Error | null }) {
  if (!error) return null;
  const refusal = error instanceof ApiError ? error : undefined;
  return (
    <Notice tone="bad" role="alert">
      {error.message}
      {refusal && refusal.status >= 500 && ` (${refusal.requestId})`}
      {refusal && refusal.details.length > 0 && (
        <ul>
          {refusal.details.map(({ line, message }) => (
            <li key={`${line} ${message}`}>
              <strong>Line {line}:</strong> {message}
            </li>
          ))}
        </ul>
      )}
    </Notice>
  );
}
