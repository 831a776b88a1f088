// Datasets and templates get ids made from their content, which is how an unchanged one is found again.
import { basename } from "node:path";
import { ApiError, type Assay, type Case, type Dataset, type Message, orNull } from "../../client/index.ts";
import { CaseFile } from "../../core/cases/case-file.ts";
import { GATHERED_FIELDS } from "../../core/cases/columns.ts";
import type { ColumnChoices, GivenCase } from "../../core/cases/schema.ts";
import { digestOf } from "../../core/digest.ts";
import { counted } from "../../core/gate/wording.ts";
import { isSheet } from "../../core/spot/sheet.ts";
import { openCases, reading } from "../files.ts";
import { note } from "../terminal.ts";
import type { EvalFile } from "./eval-file.ts";
import type { Cases, Template } from "./eval-spec.ts";

/** What the steps of one `assay run` share. */
export interface Job {
  client: Assay;
  file: EvalFile;
  /** Whether others may rely on the workspace. */
  isShared: boolean;
}

interface Reuse<T> {
  prefix: string;
  content: unknown;
  get(id: string): Promise<T>;
  create(id: string | undefined): Promise<T>;
  /** Anyone may choose an id or edit an object, so the id alone proves nothing. */
  isUnchanged(found: T): boolean;
}

export async function reuseOrCreate<T>({ prefix, content, get, create, isUnchanged }: Reuse<T>): Promise<T> {
  const id = `${prefix}_${digestOf(content).slice(0, 24)}`;
  const found =
    (await get(id).catch(orNull)) ??
    (await create(id).catch((error: unknown) => {
      const anotherJobWon = error instanceof ApiError && error.code === "conflict";
      if (anotherJobWon) return get(id).catch(orNull);
      throw error;
    }));
  return found && isUnchanged(found) ? found : create(undefined);
}

export type CheckedCases = Awaited<ReturnType<typeof checkCases>>;

interface Needs {
  /** Keys that the run wants in each case's `metadata` and `outputs`, which a table has as columns. */
  wanted?: Partial<Record<"metadata" | "outputs", string[]>>;
  /** Whether to hold the cases in memory. */
  keep?: boolean;
}

/** Reads a file of cases as the server will, which finds its mistakes and its digest without an upload. */
export function checkCases(file: EvalFile, field: string, cases: Cases, { wanted = {}, keep = false }: Needs = {}) {
  const { file: name, sheet, tag, columns: chosen } = typeof cases === "string" ? { file: cases } : cases;
  const path = file.pathOf(name);
  async function read(source: Awaited<ReturnType<typeof openCases>>, columns: ColumnChoices | undefined) {
    const caseFile = new CaseFile(source.filename, columns);
    const kept: GivenCase[] = [];
    const lacking = { metadata: new Set(wanted.metadata), outputs: new Set(wanted.outputs) };
    for await (const batch of caseFile.read(source.file.stream())) {
      for (const json of keep || lacking.metadata.size + lacking.outputs.size > 0 ? batch : []) {
        const each: GivenCase = JSON.parse(json);
        if (keep) kept.push(each);
        for (const part of GATHERED_FIELDS) for (const key in each[part]) lacking[part].delete(key);
      }
    }
    return { ...caseFile.summary(), columns, kept, lacking };
  }

  return file.at(field, () =>
    reading(path, async () => {
      const source = await openCases(path, sheet);
      let found = await read(source, chosen);
      const added = GATHERED_FIELDS.flatMap((part) => {
        const [listed = [], lacking] = [chosen?.[part], found.lacking[part]];
        return Array.isArray(listed) && lacking.size > 0 ? [[part, [...new Set([...listed, ...lacking])]]] : [];
      });
      if (added.length > 0) found = await read(source, { ...chosen, ...Object.fromEntries(added) });
      const { columns, digest, fields, warnings, kept, id_prefix, ignored_fields } = found;
      const told = warnings.filter(({ code }) => code !== "fields_ignored" || !isSheet(ignored_fields));
      for (const { message } of told) note(`warning: ${path}: ${message}`);
      const cases = kept.map((each, at) => ({ id: `${id_prefix}${at + 1}`, ...each }) as Case);
      return { field, path, source, tag, columns, digest, fields, cases, ignored_fields };
    }),
  );
}

export async function ensureDataset({ client, file }: Job, cases: CheckedCases): Promise<Dataset> {
  const { field, path, source, tag, columns, digest } = cases;
  const { project_id } = file.spec;
  let how = "unchanged";
  const dataset = await file.at(field, () =>
    reuseOrCreate<Dataset>({
      prefix: "ds",
      content: { project_id, tag, digest },
      get: client.evals.datasets.get,
      async create(id) {
        how = "uploaded";
        return client.evals.datasets.upload({ id, project_id, tag, columns, ...source });
      },
      isUnchanged: (found) => found.digest === digest && found.tag === (tag ?? null) && found.project_id === project_id,
    }),
  );
  note(`${path}: ${counted(dataset.case_count, "case")}, ${how}`);
  return dataset;
}

/** Gives the template's id. */
export async function ensureTemplate({ client, file }: Job, field: string, template: Template): Promise<string> {
  const { project_id } = file.spec;
  const prompt = template.prompt && (await file.text(`${field}.prompt`, template.prompt));
  const messages =
    template.messages &&
    (await Array.fromAsync(template.messages, async ({ role, content }, at) => ({
      role,
      content: await file.text(`${field}.messages[${at}].content`, content),
    })));
  const stored: Message[] = messages ?? [{ role: "user", content: prompt }];
  const { id } = await file.at(field, () =>
    reuseOrCreate({
      prefix: "tpl",
      content: { project_id, prompt, messages },
      get: (id) => client.get("/v1/templates/{id}", { params: { id } }),
      create: (id) =>
        client.post("/v1/templates", { body: { id, project_id, name: basename(file.path), prompt, messages } }),
      isUnchanged: (found) => digestOf(found.messages) === digestOf(stored),
    }),
  );
  return id;
}
