/**
 * Reports a fault to the server log by its class and stack frames. The message is left out, because libraries
 * quote their input in it: bound SQL values, JSON that failed to parse, a provider's echo of the prompt.
 */
export function logFault(event: string, error: unknown, ids: Record<string, string | number> = {}): void {
  const isError = error instanceof Error;
  const trace = isError ? (error.stack ?? "").replace(error.message, "") : "";
  const frames = trace.split("\n").flatMap((line) => (line.startsWith("    at ") ? line.trim() : []));
  console.error(JSON.stringify({ event, ...ids, error: isError ? error.name : typeof error, frames }));
}
