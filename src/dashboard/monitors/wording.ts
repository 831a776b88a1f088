import type { Monitor } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import type { StatusLabel } from "../ui/status.tsx";

export const STATES: Record<Monitor["state"], StatusLabel & { meaning: string }> = {
  ok: { tone: "good", label: "OK", meaning: "the last period passed" },
  unknown: { tone: "unsure", label: "Unknown", meaning: "neither a pass nor an alert" },
  alerting: { tone: "bad", label: "Alerting", meaning: "production fell short" },
  broken: { tone: "warning", label: "Broken", meaning: "production is not being measured" },
};

const UNITS: Record<string, string> = { m: "minute", h: "hour", d: "day", w: "week" };

/** `1h` as "Every hour". */
export function schedule(every: string): string {
  const [number, unit] = [Number.parseFloat(every), UNITS[every.slice(-1)]];
  if (!unit) return `Every ${every}`;
  return `Every ${number === 1 ? unit : counted(number, unit)}`;
}

export function traffic({ tag, model }: Monitor["run"]["sample_filters"] = {}): string {
  return [tag || model ? "Logs" : "All logs", tag && `tagged ${tag}`, model && `of ${model}`].filter(Boolean).join(" ");
}
