import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6 } from "node:net";
import { InputError } from "../../core/input.ts";

/** Binds the address for a moment, to learn why it cannot be used, or else the IP address that `host` stands for. */
export async function resolveFreeAddress(host: string, port: number): Promise<string> {
  const probe = createServer((socket) => socket.destroy()).listen(port, host);
  await once(probe, "listening").catch(({ code }: NodeJS.ErrnoException) => {
    if (code === "EADDRINUSE") throw new InputError(`Port ${port} of ${host} is in use. Choose another with --port.`);
    if (code === "EACCES")
      throw new InputError(`This user may not listen on port ${port}. Choose another with --port.`);
    throw new InputError(`"${host}" is not an address of this machine (${code}). Choose another with --host.`);
  });
  const { address } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return address;
}

export function hostAndPort(ip: string, port: number): string {
  return `${isIPv6(ip) ? `[${ip}]` : ip}:${port}`;
}

/** The URL at which a client on this machine reaches a listener, which may be bound to every interface. */
export function localUrl(ip: string, port: number): string {
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[ip] ?? ip;
  return `http://${hostAndPort(reachable, port)}`;
}
