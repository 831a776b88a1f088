/** The runtime learns that a caller has hung up only by writing, so a silence is filled with comments. */
const KEEP_ALIVE_MS = 500;

const utf8 = new TextEncoder();

/** A write fails once the caller has gone, which the request's signal also tells. */
const ignore = () => {};

/** A body of server-sent events. Those of one upstream read leave together, because each write has its cost. */
export class EventWriter {
  readonly #pipe = new IdentityTransformStream();
  readonly #writer = this.#pipe.writable.getWriter();
  readonly body = this.#pipe.readable;
  readonly #keepAlive = setInterval(() => this.#fillSilence(), KEEP_ALIVE_MS);
  #pending = "";
  #isSilent = false;

  write(data: string): void {
    if (this.#pending === "") queueMicrotask(() => this.#flush());
    this.#pending += `data: ${data}\n\n`;
    this.#isSilent = false;
  }

  close(): void {
    clearInterval(this.#keepAlive);
    this.#flush();
    this.#writer.close().catch(ignore);
  }

  #fillSilence(): void {
    if (this.#isSilent) this.#pending += ": keep-alive\n\n";
    this.#isSilent = true;
    this.#flush();
  }

  #flush(): void {
    if (this.#pending !== "") this.#writer.write(utf8.encode(this.#pending)).catch(ignore);
    this.#pending = "";
  }
}
