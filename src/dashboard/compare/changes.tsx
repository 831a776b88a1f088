import { Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";
import type { Assertion, Message, Run } from "../../client/index.ts";
import { THRESHOLD_NAMES } from "../../core/gate/wording.ts";
import { assertionName, capitalized } from "../report/wording.ts";
import { MessageDiff } from "../templates/template-diff.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { armName, asText, exactHundredths, moment } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Passage } from "../ui/transcript.tsx";
import type { Compared } from "./compare-page.tsx";

/** The differences between two runs' set-ups, in the dashboard's words. */
export function Changes({ before, after, diff: { changes } }: Compared) {
  if (changes.length === 0) {
    const about = "Nothing in the set-up. A model's answers may still vary, and a provider may change a model.";
    return <Section title="What changed" about={about} />;
  }
  const prompts = changes.flatMap(({ field, ...change }) => {
    const [old, next] = [promptOf(field, change.before, before), promptOf(field, change.after, after)];
    return old && next ? { field, old, next } : [];
  });
  const settings = changes.filter(({ field }) => !prompts.some((prompt) => prompt.field === field));
  return (
    <Section title="What changed">
      {settings.length > 0 && (
        <DataTable
          name="What changed"
          rows={settings}
          rowKey={({ field }) => field}
          columns={[
            { title: "Setting", cell: ({ field }) => settingName(field) },
            { title: "Before", cell: (change) => shown(change.field, change.before, before) },
            { title: "After", cell: (change) => shown(change.field, change.after, after) },
          ]}
        />
      )}
      {prompts.map(({ field, ...versions }) => (
        <Stack key={field} gap={4}>
          <Text>{settingName(field)}</Text>
          <MessageDiff {...versions} />
        </Stack>
      ))}
    </Section>
  );
}

const systemOf = ({ arms }: Run, digest: unknown) => arms.find(({ system_digest }) => system_digest === digest)?.system;

/** Two long prompts side by side would look alike, so their differences are marked. */
function promptOf(field: string, value: unknown, run: Run): Message[] | undefined {
  const content = field.endsWith(".system_digest")
    ? systemOf(run, value)
    : /\.(judge_prompt|rubric)$/.test(field) && value;
  return typeof content === "string" ? [{ role: "system", content }] : undefined;
}

const WORDS: Record<string, string> = {
  ...THRESHOLD_NAMES,
  dataset_digest: "dataset",
  sample_filters: "logs",
  sample_count: "number of samples",
  routing_policy_id: "routing policy",
  template_id: "template",
  system_digest: "system prompt",
  system_mode: "place of the system prompt",
  gate: "thresholds",
  promote_if: "thresholds",
  min: "at least",
  max: "at most",
  redact_pii: "redaction",
  pii_terms_revision: "version of the redacted terms",
  max_output_tokens: "longest answer, in tokens",
};

const wordFor = (key: string) => (Object.hasOwn(WORDS, key) ? WORDS[key] : undefined) ?? key.replaceAll("_", " ");

/** A user's name for an arm, a model or a score may hold dots, so only the known keys are cut from its end. */
const NAMED =
  /^(arm|model|score|promote_if|gate\.score)s?\.(.+?)(?:\.criterion)?(?:\.(model|route|kind|output|system_\w+|template_\w+|provider|upstream_model|base_url|region|params\b.*|assertions|rubric|judge_prompt|trust|calibrated_at|min\w*|max|each_slice|noninferiority_margin))?$/;

function settingName(field: string): string {
  const [, kind, name, key] = NAMED.exec(field) ?? [];
  if (!kind || !name) return capitalized(field.split(".").map(wordFor).join(": "));
  const subject = /^(gate|promote)/.test(kind) ? `Threshold of ${name}` : `${capitalized(kind)} ${armName(name)}`;
  return key && key !== name ? `${subject}: ${wordFor(key)}` : subject;
}

function shown(field: string, value: unknown, run: Run): ReactNode {
  if (value === null || (Array.isArray(value) && value.length === 0)) return <span className="dimmed">None</span>;
  const { dataset_id } = run.sample_filters;
  if (field === "dataset_digest" && dataset_id) {
    return (
      <>
        <NamedLink id={dataset_id} /> <code>{String(value).slice(0, 8)}</code>
      </>
    );
  }
  if (field.endsWith(".template_id")) return <NamedLink id={String(value)} />;
  if (field.endsWith(".system_digest"))
    return (
      <Passage label="" text={systemOf(run, value) ?? `A prompt that cannot be shown (${String(value).slice(0, 8)})`} />
    );
  return <Passage label="" text={textOf(field, value) || "Present"} />;
}

function textOf(path: string, value: unknown): string {
  if (typeof value === "boolean") return value ? "On" : "Off";
  if (typeof value === "number" && /^(gate|promote_if)\./.test(path) && path !== "gate.spot_check")
    return exactHundredths(value) + (path.endsWith(".noninferiority_margin") ? " pts" : "%");
  if (typeof value === "string" && path.endsWith(".calibrated_at")) return moment(value);
  if (Array.isArray(value)) {
    const lines = path.endsWith(".assertions") ? (value as Assertion[]).map(assertionText) : value.map(asText);
    return lines.join("\n");
  }
  if (typeof value !== "object" || value === null) return String(value);
  const lines = Object.entries(value).flatMap(([key, member]) => {
    if (member === null || UNTOLD.includes(key)) return [];
    const text = textOf(`${path}.${key}`, member);
    // The keys of these are the user's names.
    const name = /^(gate\.scores|promote_if)$/.test(path) ? key : wordFor(key);
    return text && (key === "criterion" ? text : `${name}: ${text.replaceAll("\n", ", ")}`);
  });
  return lines.filter(Boolean).join("\n");
}

/** What would only clutter an arm or a score that one run lacks. */
const UNTOLD = ["kind", "name", "metric", "route", "system_mode", "system_digest"];

/** An assertion's name leaves out its schema, which may be the very thing that changed. */
function assertionText(assertion: Assertion): string {
  const { type, value } = assertion;
  const hasSchema = value !== undefined && (type === "json_schema" || type === "contains_json");
  return assertionName(assertion) + (hasSchema ? ` ${JSON.stringify(value)}` : "");
}
