// Finds the Worker's statements whose cost grows with a table or with a workspace. Each is explained once.
import { env } from "cloudflare:workers";
import { intercept, unobserved } from "./bindings.ts";

/** Steps that need all that they walk, or walk little, matched against `STEP: STATEMENT`. */
const ALLOWED = [
  // These tables hold only writes that are under way.
  /^SCAN (outbox|pending_packs|pending_erasures)\b/,
  // A coordinator adds up its own run's spending when it starts.
  /^SCAN reports: select spending from reports$/,
  // A total of usage depends on every row. So does a uniform draw from logs that are too few to be probed.
  /^SEARCH usage .*total\(/s,
  /^SEARCH logs USING (COVERING )?INDEX .*(with size as materialized|order by random\(\))/s,
  // Projects with retention take turns.
  /^SEARCH projects USING INDEX projects_retention/,
  // `reuse` sorts a limited number of a project's latest runs.
  /^SEARCH runs USING COVERING INDEX runs_project .*order by "runs"."seq" desc limit \?\).*'content_kept'/,
  // A workspace has at most `MAX_MONITORS`.
  /^SEARCH monitors .*select count\(\*\) from "monitors"/,
  // Deleting a model looks at each project's settings.
  /^SEARCH projects .*left join "routing_policies"/,
  // A publication is guarded against a change to any of the few models, criteria and calibrations.
  /^SEARCH (templates|models|criteria|runs .*purpose=\?\)).*json_group_array\(json_array\(seq, published_version/,
  // A change to a pin or a policy looks at each published template.
  /^SEARCH templates .*"clearance" is not null/,
];

/** Columns that leave most of a workspace's rows to be looked through. */
const BROAD = new Set(["workspace_id", "project_id", "purpose", "rowid", "seq"]);

const partialIndexes = env.MIGRATIONS.flatMap(({ queries }) => queries).filter((sql) => /INDEX.* WHERE /.test(sql));
const explained = new Set();
const unexplained = [];
const found = [];

const columnsIn = (text, pattern) => new Set(Array.from(text.matchAll(pattern), ([, column]) => column));

/** The columns that the step's index narrows by, with that of its condition if it is partial. */
function indexedColumns(access) {
  const definition = partialIndexes.find((sql) => sql.includes(`\`${/INDEX (\w+)/.exec(access)?.[1]}\``)) ?? "";
  return [columnsIn(access, /(\w+)[=<>]\?/g), columnsIn(definition, /WHERE (\w+)/g)];
}

function faultOf(sql, step, plan) {
  const [, verb, table, access = ""] = /^(SCAN|SEARCH) (\w+)(.*)/.exec(step) ?? [];
  const isDerived =
    table === "CONSTANT" || plan.includes(`CO-ROUTINE ${table}`) || plan.includes(`MATERIALIZE ${table}`);
  if (!verb || isDerived || /VIRTUAL TABLE|rowid=\?|(rowid|seq)>\? AND (rowid|seq)<\?/.test(access)) return null;
  // A page may walk an index, if every row that it passes is one that it wants, and in the order that it wants.
  const stopsEarly = /\blimit\b|^select (min|max)\(/.test(sql) && !plan.some((each) => each.includes("TEMP B-TREE"));
  if (verb === "SCAN" || /AUTOMATIC|ANY\(/.test(access))
    return stopsEarly && !/\bwhere\b/.test(sql) ? null : "scans a table";
  const [indexed, conditional] = indexedColumns(access);
  if (!indexed.isSubsetOf(BROAD)) return null;
  const filtered = columnsIn(sql, new RegExp(`"${table}"\\."(\\w+)" (?:=|in|is) `, "g"));
  // Few rows of deleted runs are left.
  filtered.delete("deleted");
  return stopsEarly && filtered.isSubsetOf(indexed.union(conditional)) ? null : "walks a workspace's whole index";
}

function judge(sql, rows) {
  const plan = rows.map(({ detail }) => detail);
  for (const step of plan) {
    const [fault, subject] = [faultOf(sql, step, plan), `${step}: ${sql}`];
    if (fault && !ALLOWED.some((pattern) => pattern.test(subject))) found.push(`This ${fault}. ${subject}`);
  }
}

const isNew = ({ sql }) =>
  !explained.has(sql) && explained.add(sql) && /^\s*(select|with|insert|replace|update|delete)\b/i.test(sql);

intercept(({ service, statements, self }, proceed) => {
  const result = proceed();
  if (service === "d1") {
    return result.then((answer) => {
      unexplained.push(...statements.filter(isNew));
      return answer;
    });
  }
  for (const { sql, params } of statements?.filter(isNew) ?? [])
    unobserved(() => judge(sql, self.exec(`explain query plan ${sql}`, ...params).toArray()));
  return result;
});

/** What is wrong with the statements that were first seen since the last call. */
export async function takeBadPlans() {
  const statements = unexplained.splice(0);
  const explain = ({ sql, params }) => env.DB.prepare(`explain query plan ${sql}`).bind(...params);
  const answers = statements.length > 0 ? await env.DB.batch(statements.map(explain)) : [];
  for (const [position, { results }] of answers.entries()) judge(statements[position].sql, results);
  return found.splice(0);
}
