// Reads a promptfoo config and the files that it names, so that every value knows its file and line.
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, extname, isAbsolute, join } from "node:path";
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { isJsonObject } from "../../core/answers/values.ts";
import { InputError } from "../../core/input.ts";

export interface Place {
  file: string;
  line: number;
}

export interface Omission extends Place {
  message: string;
}

/** Something that would not get promptfoo's verdict in Assay. */
export class Unsupported extends Error {
  readonly place: Place;

  constructor(place: Place, message: string) {
    super(message);
    this.place = place;
  }
}

/** Collects all that cannot be carried over, so that the user sees it in one list. */
export class Omissions {
  /** Refusals so far, counting those that repeat. */
  count = 0;
  readonly #found = new Map<string, Omission>();

  /** Undefined if `step` is refused. */
  attempt<T>(step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      this.count++;
      const omission = { ...error.place, message: error.message };
      this.#found.set(JSON.stringify(omission), omission);
      return undefined;
    }
  }

  /** The results of `step` for the items that it does not refuse. */
  each<Item, T>(items: Item[], step: (item: Item) => T[]): T[] {
    return items.flatMap((item) => this.attempt(() => step(item)) ?? []);
  }

  /** Lists each key of `part` that is not `known`, since it may bear on a verdict. */
  otherKeys(part: Part, known: string): void {
    for (const key of part.otherKeys(known)) this.attempt(() => part.get(key).refuse(`${key} has no counterpart.`));
  }

  get list(): Omission[] {
    return [...this.#found.values()].sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  }
}

export const FILE = "file://";
export const isFile = (value: unknown): value is `file://${string}` =>
  typeof value === "string" && value.startsWith(FILE);
export const isData = (path: string) => /\.(json|ya?ml)$/.test(path);
const MAX_REFERENCES = 20;

/** Where each member of a parsed object or list was written. */
const places = new WeakMap<object, Map<string, Place>>();

function notePlaces(node: unknown, value: unknown, placeAt: (offset: number) => Place): void {
  if (!(isMap(node) || isSeq(node)) || typeof value !== "object" || value === null) return;
  const members = isMap(node)
    ? node.items.map((pair) => [isScalar(pair.key) ? pair.key.value : "", pair.key, pair.value])
    : node.items.map((item, index) => [index, item, item]);
  const byKey = new Map<string, Place>();
  places.set(value, byKey);
  for (const [key, start, member] of members) {
    if (isNode(start) && start.range) byKey.set(String(key), placeAt(start.range[0]));
    notePlaces(member, (value as Record<string, unknown>)[String(key)], placeAt);
  }
}

/** A value of the config. A missing one has the place of its parent. */
export class Part {
  readonly value: unknown;
  readonly place: Place;
  readonly #root: Part;

  constructor(value: unknown, place: Place, root?: Part) {
    this.value = value ?? undefined;
    this.place = place;
    this.#root = root ?? this;
  }

  static parse(file: string, text: string, root?: Part): Part {
    const lineCounter = new LineCounter();
    const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
    const placeAt = (offset: number) => ({ file, line: lineCounter.linePos(offset).line });
    const [fault] = document.errors;
    if (fault) throw new Unsupported(placeAt(fault.pos[0]), fault.message);
    let value: unknown;
    try {
      // A config often gives one anchor to hundreds of tests.
      value = document.toJS({ maxAliasCount: 100_000 });
    } catch (error) {
      throw new Unsupported(placeAt(0), `${(error as Error).message}.`);
    }
    notePlaces(document.contents, value, placeAt);
    return new Part(value, placeAt(0), root);
  }

  /** Another value, which is blamed on this place. */
  with(value: unknown, place = this.place): Part {
    return new Part(value, place, this.#root);
  }

  /** This part, or `other` if it is missing. */
  or(other: Part): Part {
    return this.value === undefined ? other : this;
  }

  get(key: string | number, references = 0): Part {
    const holder = Object(this.value);
    const member = this.with(
      Object.hasOwn(holder, key) ? holder[key] : undefined,
      places.get(holder)?.get(String(key)),
    );
    const reference = isJsonObject(member.value) && member.value.$ref;
    if (typeof reference !== "string" || member.keys.length > 1) return member;
    if (references > MAX_REFERENCES) member.refuse("This $ref leads in a circle.");
    const [file, pointer = ""] = reference.split("#");
    const start = file ? member.data(file) : this.#root;
    const target = pointer
      .split("/")
      .slice(1)
      .reduce((part, step) => part.get(step, references + 1), start);
    return target.value === undefined ? member.refuse(`${reference} is not there.`) : target;
  }

  get keys(): string[] {
    return isJsonObject(this.value) ? Object.keys(this.value) : [];
  }

  /** `known` is names between spaces. */
  otherKeys(known: string): string[] {
    const names = known.split(/\s+/);
    return this.keys.filter(
      (key) => !names.includes(key) && !key.startsWith("x-") && this.get(key).value !== undefined,
    );
  }

  /** Refuses this part whole if it has a key that is not `known`. */
  only(known: string): this {
    const [other] = this.otherKeys(known);
    return other === undefined ? this : this.get(other).refuse(`${other} has no counterpart.`);
  }

  /** A value that is no list is a list of one. */
  get items(): Part[] {
    if (Array.isArray(this.value)) return this.value.map((_, index) => this.get(index));
    return this.value === undefined ? [] : [this];
  }

  get text(): string {
    return typeof this.value === "string" ? this.value : this.refuse("Expected text.");
  }

  get number(): number | undefined {
    return this.value === undefined || typeof this.value === "number" ? this.value : this.refuse("Expected a number.");
  }

  refuse(message: string): never {
    throw new Unsupported(this.place, message);
  }

  /** Runs one of Assay's own checks, and blames its refusal on this place. */
  checking<T>(step: () => T): T {
    try {
      return step();
    } catch (error) {
      if (error instanceof InputError) this.refuse(error.message);
      throw error;
    }
  }

  /** The files that a path or a glob names. As in promptfoo, it starts from the config's folder. */
  paths(reference: string, folder = dirname(this.#root.place.file)): string[] {
    const given = reference.replace(FILE, "");
    const inFolder = (path: string) => (isAbsolute(path) ? path : join(folder, path));
    return (existsSync(inFolder(given)) ? [given] : globSync(given, { cwd: folder }).sort()).map(inFolder);
  }

  /** As `paths`, where there must be some. */
  files(reference: string, folder?: string): string[] {
    const paths = this.paths(reference, folder);
    return paths.length > 0 ? paths : this.refuse(`${reference} is not a file that can be read.`);
  }

  read(path: string): string {
    try {
      return readFileSync(path, "utf8");
    } catch (error) {
      return this.refuse(`${path} cannot be read (${(error as NodeJS.ErrnoException).code}).`);
    }
  }

  parse(path: string): Part {
    if (!isData(path)) this.refuse(`A ${extname(path)} file cannot be read here. Use YAML or JSON.`);
    return Part.parse(path, this.read(path), this.#root);
  }

  data(reference: string): Part {
    return this.parse(this.files(reference)[0] as string);
  }

  /** What the file holds, if this names one. */
  get loaded(): Part {
    return isFile(this.value) ? this.data(this.value) : this;
  }

  /** As `items`, with those of each file that is named. */
  get loadedItems(): Part[] {
    return this.items.flatMap((item) =>
      isFile(item.value) ? item.files(item.value).flatMap((path) => item.parse(path).items) : item,
    );
  }

  /** The value, with every file that it names at any depth put in its place. */
  get inlined(): unknown {
    const { value } = this;
    if (isFile(value)) {
      if (/\.(py|[cm]?[jt]s)(:\w+)?$/.test(value)) this.refuse(`${value} is a program, which is not run.`);
      return isData(value) ? this.loaded.value : this.read(this.files(value)[0] as string);
    }
    const inline = (member: unknown) => (member === null ? null : this.with(member).inlined);
    if (Array.isArray(value)) return value.map(inline);
    return isJsonObject(value) ? Object.fromEntries(this.keys.map((key) => [key, inline(value[key])])) : value;
  }
}
