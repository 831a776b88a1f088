import { ApiError } from "../../client/index.ts";
import { Notice } from "./status.tsx";

/** The API's own words. For an uploaded file they have a line for each faulty one. */
export function ErrorMessage({ error }: { error: Error | null }) {
  if (!error) return null;
  const [cause, ...faults] = error.message.split("\n");
  return (
    <Notice tone="bad" role="alert">
      {cause}
      {error instanceof ApiError && error.status >= 500 && ` (${error.requestId})`}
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
