import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it needs Python and PyPI.
export default defineConfig({ test: { include: ["test/python/*.test.ts"], testTimeout: 180_000 } });
