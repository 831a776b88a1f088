import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Worker_Module } from "miniflare";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";

const WRANGLER = join(PACKAGE_ROOT, "node_modules", "wrangler", "bin", "wrangler.js");

/** esbuild's list of what went into the Worker, which `bundleWorker` leaves in its folder. */
export const WORKER_METAFILE = "worker-inputs.json";

/** The Worker's modules, entry point first, read from the very upload that `wrangler deploy` would send. */
export async function bundleWorker(folder: string): Promise<Worker_Module[]> {
  const uploadFile = join(folder, "upload");
  const args = ["deploy", "--dry-run", "--outfile", uploadFile, "--metafile", join(folder, WORKER_METAFILE)];
  await promisify(execFile)(process.execPath, [WRANGLER, ...args]).catch(({ stderr }) => {
    throw new Error(stderr);
  });
  const upload = readFileSync(uploadFile);
  rmSync(uploadFile);

  const boundary = upload.toString("latin1", "--".length, upload.indexOf("\r\n"));
  const headers = { "content-type": `multipart/form-data; boundary=${boundary}` };
  const form = await new Response(upload, { headers }).formData();
  const { main_module: entry } = JSON.parse(form.get("metadata") as string);
  const names = new Set<string>([entry, ...form.keys()]).difference(new Set(["metadata"]));
  // Source maps are for Cloudflare's log, and are no modules.
  const modules = [...names].filter((name) => !name.endsWith(".map"));
  return Promise.all(modules.map((name) => toModule(name, form.get(name) as File)));
}

async function toModule(name: string, file: File): Promise<Worker_Module> {
  switch (file.type) {
    case "application/javascript+module":
      return { name, esModule: await file.text() };
    case "text/plain":
      return { name, text: await file.text() };
    case "application/octet-stream":
      return { name, data: await file.bytes() };
    case "application/wasm":
      return { name, wasm: await file.bytes() };
    default:
      throw new Error(`The local runtime cannot load ${name}, a module of type ${file.type}.`);
  }
}
