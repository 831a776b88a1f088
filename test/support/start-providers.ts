import { startProvider } from "../../src/simulator/provider.ts";
import { startWireServer } from "./wire-server.ts";

export default async function startProviders({ provide }) {
  const provider = await startProvider();
  provide("providerUrl", provider.url);
  const wire = await startWireServer();
  provide("wireUrl", wire.url);
  return () => {
    provider.close();
    wire.close();
  };
}
