import type { RunSpec } from "../core/run/spec.ts";
import { ContentStore } from "../platform/content-store.ts";
import { writeEach } from "../platform/overlap.ts";
import { retryStorage } from "../platform/retry.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { Stage } from "./task-grid.ts";

export type RunFile = [path: string, text: string];

const WRITES_AT_ONCE = 3;

/** Where a run's objects lie in its region's bucket. */
export class RunFiles {
  readonly store: ContentStore;
  readonly root: string;
  /** Content that only a run in progress needs. */
  readonly work: string;
  /** The content of a finished run that keeps it. */
  readonly kept: string;
  /** The lineage of a finished run. */
  readonly frozen: string;
  readonly piiTerms: string;
  /** The arms' system prompts. */
  readonly systems: string;
  readonly claim: string;

  constructor(tenant: Tenant, { id, region }: Pick<RunSpec, "id" | "region">) {
    this.store = new ContentStore(tenant, region);
    this.root = `runs/${id}/`;
    this.work = `${this.root}work/`;
    this.kept = `${this.root}content/`;
    this.frozen = `${this.root}lineage/`;
    this.piiTerms = `${this.work}pii-terms.json`;
    this.systems = `${this.root}systems.json`;
    this.claim = `${this.root}claim.json`;
  }

  // A large run makes thousands of these calls in a row, so one that fails must not undo the rest.

  write(path: string, text: string): Promise<void> {
    return retryStorage(() => this.store.put(path, text));
  }

  writeAll(files: AsyncIterable<RunFile> | Iterable<RunFile>): Promise<void> {
    return writeEach(files, WRITES_AT_ONCE, ([path, text]) => this.write(path, text));
  }

  read<T>(path: string): Promise<T> {
    return retryStorage(() => this.store.json<T>(path));
  }

  deleteAll(prefix: string): Promise<void> {
    return retryStorage(() => this.store.deleteAll(prefix));
  }

  /** `Sample[]`. */
  samples(block: number): string {
    return `${this.work}samples/${block}.json`;
  }

  /** Under `reuse`, the `Reused` result of each of the stage's tasks that has one, by task number. */
  reused(stage: Stage, block: number): string {
    return `${this.work}reused/${stage}-${block}.json`;
  }

  /** The `Transcript` of each task of one batch, by task number. */
  transcripts(batch: string): string {
    return `${this.work}transcripts/${batch}.json`;
  }

  /** A `SampleLineage` on each line, in RFC 8785 form. */
  lineage(block: number): string {
    return `${this.frozen}${block}.jsonl`;
  }

  /** A `SampleContent` on each line, or `null` where it was erased. */
  content(block: number): string {
    return `${this.kept}${block}.jsonl`;
  }
}
