import { buildDashboardIfStale } from "../../scripts/build/dashboard.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { startWireServer } from "./wire-server.ts";

export default async function prepare({ provide }) {
  // wrangler.toml names its folder.
  await buildDashboardIfStale();
  const provider = await startProvider();
  provide("providerUrl", provider.url);
  const wire = await startWireServer();
  provide("wireUrl", wire.url);
  return () => {
    provider.close();
    wire.close();
  };
}
