// The API writes for programs: it names fields, routes and ids, and gives rates from 0 to 1.
// These functions put its messages in the dashboard's words.
import { THRESHOLD_NAMES } from "../../core/gate/wording.ts";
import { count, moment } from "./format.ts";

/** Text, a link to a page, or the id of an object that should be shown by its name. */
export type Part = string | { href: string; label: string } | { id: string };

/** What the screens call the API's fields and values. */
const TERMS: Record<string, string> = {
  criterion: "judge",
  criterion_id: "judge",
  baseline_model: "baseline",
  candidate_models: "candidates",
  judge_model: "judging model",
  judge_prompt: "prompt",
  dataset_id: "dataset",
  template_id: "template",
  template_version: "version",
  sample_count: "the number of samples",
  sample_filters: "the samples",
  max_cost_usd: "the cost cap",
  promote_if: "thresholds",
  ...THRESHOLD_NAMES,
  criterion_ids: "judges",
  max_output_tokens: "the longest answer",
  slice_by: "“Slice by”",
  each_slice: "“In every slice”",
  stop_early: "“Stop early”",
  evals_required: "“Evals required”",
  spot_check_required: "“Spot checks”",
  routing_policy_id: "routing policy",
  redact_pii: "redaction",
  base_url: "base URL",
  api_key: "the provider's key",
  upstream_model: "upstream model",
  openai_compatible: "OpenAI-compatible",
  under_measured: "short of labels",
  no_signal: "no signal",
};

const link = (label: string, href: string) => ({ label, href });

/** At each place in a message, the first rule that matches applies. */
const RULES: [RegExp, (...groups: string[]) => Part | Part[]][] = [
  // What is quoted is the user's own.
  [/"(?:[^"\\]|\\.)*"/, (quoted) => quoted],
  [/Too (?:big|small): expected (\w+) to \w+ ([<>]=?)([\d.]+)(?: \w+)?/, (_, ...limit) => limitText(...limit)],
  [
    /Check the name against GET \S+ or pin it with PUT [^.]+/,
    () => ["Choose one from the list, or ", link("add it", "/settings/models")],
  ],
  [
    /Draw a spot check with assay label (\S+) --out sheet\.csv, or POST \S+/,
    (_, id) => ["You can draw a spot check on ", link("the report", `/runs/${id}`), "."],
  ],
  [/Spot check (spc_\w+)/, (_, id) => link("A spot check", `/spot-checks/${id}`)],
  [/ Label its items, or fill in the sheet from assay label \S+ --out sheet\.csv\./, () => ""],
  [
    /\S+ has (?:another|its) label already, .*/,
    () => "Someone else labelled that answer first, and their label stands.",
  ],
  [/POST \/v1\/criteria\/([^/]+)\/calibrate/, (_, id) => link("calibrate it", `/judges/${id}`)],
  [/with POST \/v1\/templates\/([^/]+)\/publish/, (_, id) => link("on its page", `/templates/${id}`)],
  [/(?:with )?PATCH \/v1\/workspace(?: \{.*?\})?/, () => link("in Settings", "/settings/logging")],
  [/ with (?:GET \S*)?\?wait=\d+/, () => ""],
  [/ Use POST \S+\/report\./, () => " Make a new request."],
  [/ Write one as \{model, label\} with a label of its own\./, () => " Give one a name of its own."],
  [/Add its criterion_id\./, () => "Choose one."],
  [/See POST \/v1\/criteria\/([^/]+)\/calibrate/, (_, id) => link("See the judge", `/judges/${id}`)],
  [
    /name its column in the upload's columns\.metadata/,
    () => "upload the file with that column as a value to slice by",
  ],
  [/its gate is decided\. Add a gate with a threshold/, () => "its thresholds are decided. Set one"],
  [/ that match \{.*\}\. Import or log some, or set sample_filters\.dataset_id/, () => " that match. Choose a dataset"],
  [/Add template_id/, () => "Choose one"],
  [/Give the arm system_mode: .* to drop them/, () => "Under its own prompt, choose whether to keep or replace them"],
  [/Set judge_model here or on the project(?:, or create a criterion called met)?/, () => "Choose a model for it"],
  [/set gate\.spot_check/, () => "require a spot check"],
  [/__stored__/, () => "“Stored answers”"],
  [/send columns \{[^}]*\}/, () => "choose so when you upload the file"],
  [/: PATCH \/v1\/workspace \{.*?\}/, () => [" ", link("in Settings", "/settings/logging")]],
  [/A monitor needs a gate with a threshold/, () => "Set at least one threshold"],
  [/the run's sample_filters/, () => "the monitor's tag and model"],
  [/lengthen every/, () => "check less often"],
  [/(could not start|ended in an error) \(\w+\)/, (_, event = "") => event],
  [/\d{4}-\d\d-\d\dT[\d:.]+Z/, (time) => moment(time)],
  [/Stage it with PUT .*REASON\./, () => "Choose “Stage it” above, and test it first."],
  [/ In an outage, add \?override=REASON\./, () => ""],
  [/ Stage one with PUT \S+/, () => ""],
  [/ Run it with (?:\{.*?\}|template_version \d+)\./, () => ""],
  [/ with its new live_state/, () => ""],
  [/Once that is done, make a new one with POST \S+/, () => "Once that is done, make a new request."],
  [/spot check (spc_\w+)/, (_, id) => link("a spot check", `/spot-checks/${id}`)],
  [/Create one with promote_if/, () => link("Create one", "/suites")],
  [/\brtp_[\w-]+/, (id) => link("that policy", `/settings/routing/${id}`)],
  [
    /The latest run of suite (\S+) for this (version|change), (evr_\w+),/,
    (_, id = "", subject, run) => [link("The latest run", `/runs/${run}`), " of suite ", { id }, ` on this ${subject}`],
  ],
  [/its judge's/, () => "its"],
  [/its judge does/, () => "it does"],
  [/promote_if\.(\S+)/, (_, metric) => `The threshold of ${metric}`],
  [/\b(?:evr|evs|crt|tpl|ds|apr|prj|mon)_[\w-]+/, (id) => ({ id })],
  [new RegExp(`\\b(?:${Object.keys(TERMS).join("|")})\\b`), (term) => TERMS[term] ?? term],
];

const ANY_RULE = new RegExp(RULES.map(([{ source }]) => source).join("|"), "g");

export function reword(message: string): Part[] {
  const parts: Part[] = [];
  let end = 0;
  for (const { 0: found, index } of message.matchAll(ANY_RULE)) {
    const rewrites = RULES.flatMap(([pattern, rewrite]) => {
      const match = pattern.exec(found);
      return match?.[0] === found ? [rewrite(...match)] : [];
    });
    parts.push(message.slice(end, index), ...[rewrites[0] ?? found].flat());
    end = index + found.length;
  }
  return [...parts, message.slice(end)];
}

const COMPARISONS: Record<string, string> = { "<=": "at most", ">=": "at least", "<": "below", ">": "above" };

function limitText(type = "", comparison = "", limit = ""): string {
  const bound = `${COMPARISONS[comparison]} ${count(Number(limit))}`;
  if (bound === "at least 1" && type !== "number") return type === "array" ? "Choose at least one." : "Fill this in.";
  if (type === "string") return `Use ${bound} characters.`;
  return type === "array" ? `Choose ${bound}.` : `It must be ${bound}.`;
}

/** A whole 0 or 1 is a rate only where it is named as a threshold. */
const RATE =
  /"(?:[^"\\]|\\.)*"|(?<![\w.$-])(-?[01]\.\d+|(?<=(?:required|meets|below|(?:margin|minimum|maximum|rate) of) )[01])(?![\w%]|\.\d)/g;

/** A gate's reason with its rates in percent, or in points for a difference, as every screen shows them. */
export function inPercent(reason: string): string {
  const unit = reason.includes(" minus ") ? " pts" : "%";
  return reason.replace(RATE, (found, rate?: string) => {
    if (rate === undefined) return found;
    const decimals = Math.max((rate.split(".")[1]?.length ?? 0) - 2, 0);
    return Number(`${rate}e2`).toFixed(decimals).replace("-", "−") + unit;
  });
}
