import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Playwright's options for the Chromium that `CHROMIUM` names, or else the one on the PATH. It downloads none. */
export function installedChromium() {
  const { CHROMIUM, PATH = "" } = process.env;
  const candidates = CHROMIUM ? [CHROMIUM] : PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find((path) => existsSync(path));
  if (!executablePath) throw new Error("Chromium was not found. Install it, or set CHROMIUM to its path or Chrome's.");
  return { executablePath, args: ["--disable-quic"] };
}
