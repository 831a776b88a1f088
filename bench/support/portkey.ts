import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { installInCache } from "./install.ts";

export const PORTKEY_VERSION = "1.15.2";

/** It has no key and no option for its address, so this keeps it on loopback, and reports the port that it got. */
const ON_LOOPBACK = `import { Server } from "node:net";
  const { listen } = Server.prototype;
  Server.prototype.listen = function () {
    return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
  };`;

/** Portkey's open-source gateway, with the headers that make it pass a call on to `upstreamUrl`. */
export async function startPortkey(upstreamUrl: string) {
  const modules = await installInCache("portkey", "@portkey-ai/gateway", PORTKEY_VERSION);
  const program = join(modules, "@portkey-ai/gateway/build/start-server.js");
  const preload = `data:text/javascript,${encodeURIComponent(ON_LOOPBACK)}`;
  const child = spawn(process.execPath, ["--import", preload, program, "--headless"], {
    env: { NODE_ENV: "production" },
    stdio: ["ignore", "ignore", 2, "ipc"],
  });
  const [port] = await once(child, "message");
  return {
    url: `http://127.0.0.1:${port}/v1`,
    headers: { "x-portkey-provider": "openai", "x-portkey-custom-host": upstreamUrl },
    [Symbol.dispose]: () => void child.kill("SIGKILL"),
  };
}
