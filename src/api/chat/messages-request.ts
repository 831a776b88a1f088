import { z } from "zod";
import { isJsonObject } from "../../core/answers/values.ts";
import type { ContentPart, Message, Tool } from "../../core/chat.ts";
import { CALLERS_CHOICE, type Params } from "../../gateway/request.ts";
import { ThinkingPlaces } from "../../gateway/signed-thinking.ts";
import { invalid } from "../../platform/errors.ts";
import { type Codec, contentOf, given, noteUnread, promptList, SHARED_FIELDS, withoutShared } from "./codec.ts";
import { AssistantTurn } from "./parts.ts";

const Fields = z.record(z.string(), z.unknown());
const UNTRANSLATABLE = "Only text, images, documents, thinking and your own tools' calls can be translated. Remove it";

const Text = z.looseObject({ type: z.literal("text"), text: z.string() });
const Media = z.looseObject({
  type: z.enum(["image", "document"]),
  source: z.discriminatedUnion(
    "type",
    [
      z.object({ type: z.enum(["base64", "text"]), media_type: z.string(), data: z.string() }),
      z.object({ type: z.literal("url"), url: z.string() }),
    ],
    "Must be base64, text or url. Send the content itself",
  ),
});
const Shown = z.discriminatedUnion("type", [Text, Media], UNTRANSLATABLE);
const ToolResult = z.looseObject({
  type: z.literal("tool_result"),
  tool_use_id: z.string(),
  content: z.union([z.string(), z.array(Shown)]).optional(),
  is_error: z.boolean().optional(),
});
const UserBlock = z.discriminatedUnion("type", [Text, Media, ToolResult], UNTRANSLATABLE);
const AssistantBlock = z.discriminatedUnion(
  "type",
  [
    Text,
    z.looseObject({ type: z.literal("tool_use"), id: z.string(), name: z.string(), input: Fields }),
    z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string().optional() }),
    z.object({ type: z.literal("redacted_thinking"), data: z.string() }),
  ],
  UNTRANSLATABLE,
);

const blocks = <Block extends z.ZodType>(block: Block) =>
  z.union([z.string().transform((text): z.infer<typeof Text>[] => [{ type: "text", text }]), z.array(block)]);

const Turn = z.discriminatedUnion("role", [
  z.looseObject({ role: z.literal("user"), content: blocks(UserBlock) }),
  z.looseObject({ role: z.literal("assistant"), content: blocks(AssistantBlock) }),
  z.looseObject({ role: z.literal("system"), content: blocks(Text) }),
]);

const Format = z.object({ type: z.literal("json_schema"), schema: Fields }).nullish();
const serial = { disable_parallel_tool_use: z.boolean().optional() };

export const MessagesBody = z
  .looseObject({
    ...SHARED_FIELDS,
    messages: promptList(Turn).optional(),
    system: blocks(Text).optional(),
    max_tokens: z.int().positive(),
    stop_sequences: z.array(z.string()).optional(),
    tools: z
      .array(
        z.looseObject({
          type: z
            .literal(
              "custom",
              "Server tools are not supported. Send a tool with an input_schema, and run it in your application",
            )
            .nullish(),
          name: z.string(),
          description: z.string().optional(),
          input_schema: Fields,
        }),
      )
      .optional(),
    tool_choice: z
      .discriminatedUnion("type", [
        z.object({ type: z.enum(["auto", "any", "none"]), ...serial }),
        z.object({ type: z.literal("tool"), name: z.string(), ...serial }),
      ])
      .optional(),
    output_config: z
      .looseObject({
        effort: z.string().nullish(),
        format: Format,
      })
      .optional(),
    output_format: Format.describe("The earlier name of `output_config.format`."),
  })
  .describe("Anthropic's request.");
export type MessagesBody = z.infer<typeof MessagesBody>;

export const decodeMessages: Codec<MessagesBody>["decode"] = (body, headers) => {
  const { messages, system, max_tokens, stop_sequences, tools, tool_choice, output_config, output_format, ...rest } =
    body;
  for (const name of ["container", "mcp_servers"]) {
    if (body[name]) throw invalid(`The field ${name} needs server tools, which are not supported. Remove it.`, name);
  }
  const leftOut = new Set(headers.has("anthropic-beta") ? ["anthropic-beta"] : []);
  const turns = [...(system ? [{ role: "system" as const, content: system }] : []), ...(messages ?? [])];
  const { effort, format = output_format, ...otherConfig } = output_config ?? {};
  const own = given({
    ...withoutShared(rest),
    output_config: Object.keys(otherConfig).length > 0 ? otherConfig : undefined,
  });
  const translated = given({
    stop: stop_sequences?.length ? stop_sequences : undefined,
    tool_choice: tool_choice && toToolChoice(tool_choice),
    parallel_tool_calls: tool_choice?.disable_parallel_tool_use ? false : undefined,
    reasoning_effort: effort ?? undefined,
    response_format: format ? toResponseFormat(format.schema) : undefined,
  });
  return {
    messages: turns.flatMap((turn) => toMessages(turn, leftOut)),
    tools: tools?.map((tool) => toTool(tool, leftOut)),
    max_tokens,
    params: { ...own, ...translated },
    native: { api: "messages", names: new Set(Object.keys(own).filter((name) => !CALLERS_CHOICE.has(name))) },
    leftOut,
  };
};

/** Anthropic always enforces a schema. OpenAI does so only under `strict`, with which it refuses an open one. */
function toResponseFormat(schema: Params): Params {
  const isStrict = schema.type === "object" && isClosed(schema);
  return { type: "json_schema", json_schema: { name: "output", schema, ...(isStrict && { strict: true }) } };
}

/** Whether each object in a schema requires all of its properties and allows no others. */
function isClosed(schema: unknown): boolean {
  if (!isJsonObject(schema)) return true;
  const { type, properties, required, additionalProperties, items, anyOf, allOf, oneOf, $defs, definitions } = schema;
  if (allOf || oneOf) return false;
  if (properties || [type].flat().includes("object")) {
    const names = new Set([required].flat());
    if (additionalProperties !== false || Object.keys(properties ?? {}).some((name) => !names.has(name))) return false;
  }
  const inner = [properties, anyOf, $defs, definitions].flatMap((group) => Object.values(group ?? {}));
  return isClosed(items) && inner.every(isClosed);
}

function toToolChoice(choice: NonNullable<MessagesBody["tool_choice"]>): string | Params {
  if (choice.type === "tool") return { type: "function", function: { name: choice.name } };
  return choice.type === "any" ? "required" : choice.type;
}

function toMessages(turn: z.infer<typeof Turn>, leftOut: Set<string>): Message[] {
  const { role, content, ...rest } = turn;
  noteUnread(rest, leftOut);
  if (turn.role === "assistant") return [toReply(turn.content, leftOut)];
  // The results of calls are messages of their own, which must follow the calls at once.
  const results: Message[] = [];
  const parts: ContentPart[] = [];
  for (const block of turn.content) {
    if (block.type === "tool_result") results.push(toResult(block, leftOut));
    else parts.push(toPart(block, leftOut));
  }
  return parts.length > 0 || results.length === 0 ? [...results, { role, content: contentOf(parts) }] : results;
}

function toReply(content: z.infer<typeof AssistantBlock>[], leftOut: Set<string>): Message {
  const turn = new AssistantTurn();
  const places = new ThinkingPlaces();
  for (const block of content.map((each) => places.note(each))) {
    if (block.type === "text") turn.say(toPart(block, leftOut));
    if (block.type === "redacted_thinking") turn.reason(block.data, { thinking_blocks: [block] });
    if (block.type === "thinking") {
      const { signature, thinking } = block;
      turn.reason(signature ?? "", signature ? { thinking_blocks: [block] } : { reasoning_content: thinking });
    }
    if (block.type === "tool_use") {
      const { name, input, ...rest } = block;
      turn.call(block.id, name, JSON.stringify(input));
      noteUnread(rest, leftOut);
    }
  }
  return turn.toMessage();
}

function toResult(result: z.infer<typeof ToolResult>, leftOut: Set<string>): Message {
  const { tool_use_id, content = "", is_error, cache_control, ...rest } = result;
  noteUnread(rest, leftOut);
  return {
    role: "tool",
    tool_call_id: tool_use_id,
    content: typeof content === "string" ? content : contentOf(content.map((block) => toPart(block, leftOut))),
    ...given({ is_error: is_error || undefined, cache_control: cache_control ?? undefined }),
  };
}

function toPart(block: z.infer<typeof Shown>, leftOut: Set<string>): ContentPart {
  const { text, source: _, cache_control, ...rest } = block;
  noteUnread(rest, leftOut);
  const mark = cache_control ? { cache_control } : {};
  if (block.type === "text") return { type: "text", text: block.text, ...mark };
  const { source } = block;
  if (source.type === "text") return { type: "text", text: source.data, ...mark };
  const url = source.type === "url" ? source.url : `data:${source.media_type};base64,${source.data}`;
  if (block.type === "image") return { type: "image_url", image_url: { url }, ...mark };
  // OpenAI requires a name for an inline file.
  const file = source.type === "url" ? { file_url: url } : { file_data: url, filename: "document.pdf" };
  return { type: "file", file, ...mark };
}

function toTool(tool: NonNullable<MessagesBody["tools"]>[number], leftOut: Set<string>): Tool {
  const { name, description, input_schema: parameters, strict, cache_control, ...rest } = tool;
  noteUnread(rest, leftOut);
  const optional = given({ description, strict: strict || undefined });
  return {
    type: "function",
    function: { name, ...optional, parameters },
    ...given({ cache_control: cache_control ?? undefined }),
  };
}
