import { runtimeFolder } from "../../scripts/build/cached-runtime.ts";

/** Compiles the runtime once. Tests that started side by side would each compile it. */
export default async function prepare() {
  await runtimeFolder();
}
