import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

export async function timed<T>(work: () => Promise<T>): Promise<{ seconds: number; value: T }> {
  const started = performance.now();
  const value = await work();
  return { seconds: (performance.now() - started) / 1000, value };
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** The median milliseconds of each piece of work. They take turns, so that noise hits all alike. */
export async function medianMs(works: (() => Promise<unknown>)[], rounds: number): Promise<number[]> {
  const times = works.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [position, work] of works.entries()) times[position]?.push((await timed(work)).seconds * 1000);
  }
  return times.map(median);
}

const agent = new Agent({ keepAlive: true });

/** A request with less overhead than `fetch`, for timing what is small. Anything but a 200 throws. */
export async function send(method: string, url: string, key: string, body?: string, more = {}): Promise<string> {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json", ...more };
  const [response] = await once(request(url, { method, headers, agent }).end(body), "response");
  const reply = await text(response);
  if (response.statusCode !== 200) throw new Error(`${url}: ${reply}`);
  return reply;
}

export function printTable(title: string, rows: Record<string, unknown>[]): void {
  const round = (value: unknown) =>
    typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(3)) : value;
  console.log(`\n${title}`);
  console.table(
    rows.map((row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, round(value)]))),
  );
}
