import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../../src/cli/server/start.ts";

/** Looks inside the Worker's isolate, for a server that was started with `inspect`. */
export async function openInspector(server: Server) {
  const socket = new WebSocket(server.inspectorUrl ?? "");
  const waiting = new Map<number, (result: never) => void>();
  let lastId = 0;
  socket.onmessage = ({ data }) => {
    const { id, result } = JSON.parse(data);
    waiting.get(id)?.(result as never);
    waiting.delete(id);
  };
  await once(socket, "open");

  function call<Result>(method: string): Promise<Result> {
    socket.send(JSON.stringify({ id: ++lastId, method }));
    return new Promise((resolve) => waiting.set(lastId, resolve));
  }

  return {
    /**
     * The most megabytes of objects and buffers that are live during `work`, which the collections make slow. Without
     * them the figure is mostly garbage, because the local runtime has no memory limit to prompt one.
     */
    async peakHeapMb(work: () => Promise<unknown>): Promise<number> {
      let [peak, isWorking] = [0, true];
      const done = work().finally(() => (isWorking = false));
      while (isWorking) {
        // An idle isolate puts the collection off until its next request.
        await Promise.race([call("HeapProfiler.collectGarbage"), done]);
        const heap = await call<{ usedSize: number; backingStorageSize?: number }>("Runtime.getHeapUsage");
        peak = Math.max(peak, heap.usedSize + (heap.backingStorageSize ?? 0));
        await Promise.race([done, sleep(20)]);
      }
      await done;
      return peak / 2 ** 20;
    },
    [Symbol.dispose]: () => socket.close(),
  };
}
