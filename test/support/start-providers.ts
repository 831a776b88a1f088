import { startProvider } from "../../src/simulator/provider.ts";

export default async function startProviders({ provide }) {
  const provider = await startProvider();
  provide("providerUrl", provider.url);
  return provider.close;
}
