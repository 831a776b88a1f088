// Which parts of a message or a tool are text. Whatever is not known to be structure is, so a new field hides nothing.

import type { Message, Tool } from "../chat.ts";

type Change = (text: string) => string;

/** What a provider must get exactly: a message's structure, media and signatures. */
export const VERBATIM_FIELDS = new Set([
  ...["role", "type", "id", "tool_call_id", "name"],
  ...["url", "image_url", "detail", "data", "format", "file_data", "file_id"],
  ...["signature", "thought_signature", "encrypted_content"],
]);

/** Only inside these do those names mean structure. In any other object, `name` or `data` is somebody's data. */
const MESSAGE_CONTAINERS = new Set([
  ...["content", "tool_calls", "function", "function_call", "annotations", "url_citation"],
  ...["images", "image_url", "video_url", "audio_url", "audio", "input_audio", "file", "source"],
  ...["reasoning_details", "thinking_blocks", "extra_content", "google", "provider_specific_fields"],
]);

/** The keywords of a tool that name or constrain something, and would stop working if changed. */
const SCHEMA_STRUCTURE = new Set([
  ...["type", "name", "format", "pattern", "required", "dependentRequired", "propertyOrdering", "propertyName"],
  ...["$schema", "$id", "$ref", "$anchor"],
]);
/** Their keys are parameters' names, not keywords. */
const SCHEMAS_BY_NAME = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);
const SAMPLE_VALUES = new Set(["enum", "const", "default", "example", "examples"]);

/** A copy with its text changed. An unknown object goes through `change` as JSON, with its keys and numbers. */
export function changeMessage(message: Message, change: Change): Message {
  function walk(value: unknown): unknown {
    if (typeof value === "string") return change(value);
    return mapMembers(value, walk, (member, field, owner) => {
      if (MESSAGE_CONTAINERS.has(field) && typeof member === "object") return walk(member);
      if (typeof member === "object" && member !== null) return JSON.parse(change(JSON.stringify(member)));
      // Anthropic's documents hold plain text in the field where others hold base64.
      const isPlainDocument = field === "data" && owner.type === "text";
      return VERBATIM_FIELDS.has(field) && !isPlainDocument ? member : walk(member);
    });
  }
  return walk(message) as Message;
}

/** A copy with its prose and sample values changed. Its name and its parameters' names stay as they are. */
export function changeTool(tool: Tool, change: Change): Tool {
  function walk(value: unknown): unknown {
    if (typeof value === "string") return change(value);
    return mapMembers(value, walk, (member, keyword) => {
      if (SCHEMA_STRUCTURE.has(keyword)) return member;
      if (SCHEMAS_BY_NAME.has(keyword)) return mapMembers(member, walk, walk);
      return SAMPLE_VALUES.has(keyword) ? mapStrings(member, change) : walk(member);
    });
  }
  return walk(tool) as Tool;
}

/** A copy of a JSON value with each string changed. `field` is the nearest key above the string. */
export function mapStrings<T>(value: T, change: (text: string, field: string) => string, field = ""): T {
  if (typeof value === "string") return change(value, field) as T;
  const within = (inner: unknown, key = field) => mapStrings(inner, change, key);
  return mapMembers(value, within, within) as T;
}

function mapMembers(
  value: unknown,
  ofList: (item: unknown) => unknown,
  ofObject: (member: unknown, key: string, owner: Record<string, unknown>) => unknown,
): unknown {
  if (Array.isArray(value)) return value.map((item) => ofList(item));
  if (typeof value !== "object" || value === null) return value;
  const owner = value as Record<string, unknown>;
  return Object.fromEntries(Object.entries(owner).map(([key, member]) => [key, ofObject(member, key, owner)]));
}
