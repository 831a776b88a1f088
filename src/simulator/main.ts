// Usage: node src/simulator/main.ts [PORT]. Runs the simulated model server on its own, and prints its base URL.
import { startProvider } from "./provider.ts";

const { url } = await startProvider({ port: Number(process.argv[2] ?? 0) });
console.log(url);
