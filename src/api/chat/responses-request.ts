import { z } from "zod";
import type { ContentPart, Message, Tool } from "../../core/chat.ts";
import { encryptedReasoning } from "../../gateway/reply.ts";
import { CALLERS_CHOICE } from "../../gateway/request.ts";
import { invalid } from "../../platform/errors.ts";
import { type Codec, contentOf, given, noteUnread, promptList, SHARED_FIELDS, withoutShared } from "./codec.ts";
import { AssistantTurn, unpack } from "./parts.ts";

const Fields = z.record(z.string(), z.unknown());

const Content = z.discriminatedUnion(
  "type",
  [
    z.looseObject({ type: z.enum(["input_text", "output_text", "text"]), text: z.string() }),
    z.looseObject({ type: z.literal("refusal"), refusal: z.string() }),
    z.looseObject({ type: z.literal("input_image"), image_url: z.string(), detail: z.string().nullish() }),
    z.looseObject({ type: z.literal("input_file") }),
  ],
  "Only text, images and files can be translated. Remove it",
);
const Contents = z.union([z.string(), z.array(Content)]);
const Texts = z.array(z.looseObject({ text: z.string() })).nullish();

const MessageItem = z.looseObject({
  type: z.literal("message").optional(),
  role: z.enum(["system", "developer", "user", "assistant"]),
  content: Contents,
  phase: z.string().nullish(),
});
const ReasoningItem = z.looseObject({
  type: z.literal("reasoning"),
  id: z.string().nullish(),
  summary: Texts,
  content: Texts,
  encrypted_content: z.string().nullish(),
});
const Item = z.discriminatedUnion(
  "type",
  [
    MessageItem,
    ReasoningItem,
    z.looseObject({ type: z.literal("function_call"), call_id: z.string(), name: z.string(), arguments: z.string() }),
    z.looseObject({ type: z.literal("function_call_output"), call_id: z.string(), output: Contents }),
    z.looseObject({ type: z.literal("item_reference"), id: z.string() }),
  ],
  "Only messages, reasoning, and function calls and their outputs can be translated. Use function tools",
);
type Item = z.infer<typeof Item>;

const FunctionName = z.object({ type: z.literal("function"), name: z.string() });
const Mode = z.enum(["auto", "none", "required"]);
const HOSTED = "Hosted and custom tools are not supported. Send a function tool, and run it in your application";

export const ResponsesBody = z
  .looseObject({
    ...SHARED_FIELDS,
    input: z.union([z.string(), promptList(Item)]).nullish(),
    instructions: z.string().nullish(),
    tools: z
      .array(
        z.looseObject({
          type: z.literal("function", HOSTED),
          name: z.string(),
          description: z.string().nullish(),
          parameters: Fields.nullish(),
          strict: z.boolean().nullish(),
        }),
      )
      .nullish(),
    tool_choice: z
      .union([
        Mode,
        z.discriminatedUnion(
          "type",
          [
            FunctionName,
            z.object({ type: z.literal("allowed_tools"), mode: Mode.default("auto"), tools: z.array(FunctionName) }),
          ],
          HOSTED,
        ),
      ])
      .nullish(),
    max_output_tokens: z.int().positive().nullish(),
    text: z
      .looseObject({
        format: z.looseObject({ type: z.enum(["text", "json_object", "json_schema"]) }).nullish(),
        verbosity: z.string().nullish(),
      })
      .nullish(),
    reasoning: z.looseObject({ effort: z.string().nullish(), summary: z.string().nullish() }).nullish(),
    include: z.array(z.string()).nullish(),
    store: z.boolean().nullish().describe("Nothing is stored to refer back to, whatever this says."),
  })
  .describe("OpenAI's request, with the whole conversation in `input`.");
export type ResponsesBody = z.infer<typeof ResponsesBody>;

/** Fields that Chat Completions has under the same name. */
const COMMON = new Set([...CALLERS_CHOICE, "user", "safety_identifier", "prompt_cache_key", "service_tier"]);

export const decodeResponses: Codec<ResponsesBody>["decode"] = (body) => {
  const { input, instructions, tools, tool_choice, max_output_tokens, text, reasoning, include, ...others } = body;
  const { store, stream_options, background, truncation, ...rest } = withoutShared(others);
  if (background) throw invalid("Assay keeps no response to fetch later. Remove background.", "background");
  if (body.prompt) throw invalid("Assay has no saved prompts. Send input, or template_id.", "prompt");

  const leftOut = new Set<string>();
  const items: Item[] = typeof input === "string" ? [{ role: "user", content: input }] : (input ?? []);
  const messages = toMessages(resolveReferences(items), leftOut);
  if (instructions) messages.unshift({ role: "system", content: instructions });

  const { format, verbosity, ...otherText } = text ?? {};
  const { type, ...json_schema } = format ?? { type: "text" };
  const { effort, ...otherReasoning } = reasoning ?? {};
  // Encrypted reasoning is always included.
  const included = include?.filter((name) => name !== "reasoning.encrypted_content");
  noteUnread({ ...otherText, include: included, ...(type !== "json_schema" && json_schema) }, leftOut);
  const own = given({
    ...rest,
    truncation: truncation === "disabled" ? undefined : truncation,
    reasoning: Object.values(otherReasoning).some(Boolean) ? otherReasoning : undefined,
  });
  const allowed = typeof tool_choice === "object" && tool_choice?.type === "allowed_tools" ? tool_choice : undefined;
  const allowedNames = allowed && new Set(allowed.tools.map(({ name }) => name));
  const forced = typeof tool_choice === "object" && tool_choice?.type === "function" && tool_choice.name;
  const translated = given({
    response_format: type === "text" ? undefined : type === "json_object" ? { type } : { type, json_schema },
    verbosity: verbosity ?? undefined,
    reasoning_effort: effort ?? undefined,
    tool_choice: forced
      ? { type: "function", function: { name: forced } }
      : (allowed?.mode ?? tool_choice ?? undefined),
  });
  return {
    messages,
    tools: tools?.filter(({ name }) => allowedNames?.has(name) ?? true).map((tool) => toTool(tool, leftOut)),
    max_tokens: max_output_tokens ?? undefined,
    params: { ...own, ...translated },
    native: { api: "responses", names: new Set(Object.keys(own).filter((name) => !COMMON.has(name))) },
    leftOut,
  };
};

const Carried = z.array(z.discriminatedUnion("type", [MessageItem, ReasoningItem]));

/** Replaces each reference by its item, which has to be carried in the id of another reference. See `carrierOf`. */
function resolveReferences(items: Item[]): Item[] {
  const carriers = new Set<Item>();
  const carried = new Map<unknown, Item>();
  for (const item of items) {
    const held = item.type === "item_reference" && unpack(Carried, item.id);
    if (held) carriers.add(item);
    for (const each of held || []) carried.set(each.id, each);
  }
  return items.flatMap((item, index) => {
    if (item.type !== "item_reference") return item;
    if (carriers.has(item)) return [];
    const found = carried.get(item.id);
    // Each is used once, or a small request could stand for a huge prompt.
    if (carried.delete(item.id) && found) return found;
    throw invalid(
      `input[${index}] refers to an item, and Assay stores none. Send the item itself. Most clients do so with store: false.`,
      `input[${index}]`,
    );
  });
}

/** The items between two other messages are one reply, and so one assistant's message. */
function toMessages(items: Item[], leftOut: Set<string>): Message[] {
  const turns: (Message | AssistantTurn)[] = [];
  function assistant(startsAnother = false): AssistantTurn {
    const last = turns.at(-1);
    if (last instanceof AssistantTurn && !startsAnother) return last;
    const turn = new AssistantTurn();
    turns.push(turn);
    return turn;
  }
  const partsOf = (content: z.infer<typeof Contents>): ContentPart[] =>
    typeof content === "string" ? [{ type: "text", text: content }] : content.map((part) => toPart(part, leftOut));

  let wasMessage = false;
  for (const item of items) {
    if (item.type === "function_call") {
      const { call_id, name, arguments: json, ...rest } = item;
      assistant().call(call_id, name, json);
      noteUnread(rest, leftOut);
    } else if (item.type === "function_call_output") {
      const { call_id, output, name, ...rest } = item;
      turns.push({ role: "tool", tool_call_id: call_id, content: contentOf(partsOf(output)) });
      noteUnread(rest, leftOut);
    } else if (item.type === "reasoning") {
      const { id, encrypted_content: word, summary, content } = item;
      const foreign = word
        ? { reasoning_details: [encryptedReasoning(id ?? undefined, word)] }
        : { reasoning_content: (content?.length ? content : summary)?.map(({ text }) => text).join("\n\n") };
      assistant().reason(word ?? "", foreign);
    } else if (item.type !== "item_reference") {
      const { role, content, phase, ...rest } = item;
      noteUnread(rest, leftOut);
      if (role === "assistant") {
        const turn = assistant(wasMessage);
        turn.phase = phase ?? undefined;
        for (const part of partsOf(content)) turn.say(part);
      } else {
        // Few other servers know the role developer, and OpenAI takes system in its place.
        turns.push({ role: role === "user" ? role : "system", content: contentOf(partsOf(content)) });
      }
    }
    wasMessage = "role" in item;
  }
  return turns.map((turn) => (turn instanceof AssistantTurn ? turn.toMessage() : turn));
}

function toPart(part: z.infer<typeof Content>, leftOut: Set<string>): ContentPart {
  const { text, refusal, image_url, detail, file_data, file_url, file_id, filename, ...rest } = part;
  noteUnread(part.type === "input_file" && detail !== "auto" ? { ...rest, detail } : rest, leftOut);
  if (part.type === "input_image")
    return { type: "image_url", image_url: given({ url: image_url, detail: detail ?? undefined }) };
  if (part.type === "input_file")
    return { type: "file", file: given({ file_data, file_url, file_id: file_id ?? undefined, filename }) };
  return { type: "text", text: part.type === "refusal" ? part.refusal : part.text };
}

function toTool(tool: NonNullable<ResponsesBody["tools"]>[number], leftOut: Set<string>): Tool {
  const { name, description, parameters, strict, ...rest } = tool;
  noteUnread(rest, leftOut);
  const optional = {
    ...(description && { description }),
    ...(parameters && { parameters }),
    ...(strict && { strict }),
  };
  return { type: "function", function: { name, ...optional } };
}
