import { KB } from "../../core/limits.ts";

const READ_BYTES = 128 * KB;
const PATIENCE_MS = { perRead: 250, inAll: 3000 };

/**
 * Reads and drops what is left of a refused request. Closing the connection while a client is still sending shows
 * it a broken pipe in place of the refusal. A slow or silent client is not waited for.
 */
export async function discardBody({ body }: Request): Promise<void> {
  if (!body || body.locked) return;
  const deadline = Date.now() + PATIENCE_MS.inAll;
  try {
    const reader = body.getReader({ mode: "byob" });
    for (let isOver = false; !isOver && Date.now() < deadline; ) {
      const silence = setTimeout(() => reader.cancel().catch(() => {}), PATIENCE_MS.perRead);
      isOver = (await reader.read(new Uint8Array(READ_BYTES)).finally(() => clearTimeout(silence))).done;
    }
  } catch {
    // The client has gone or stalled, so nothing is left to spare it.
  }
}
