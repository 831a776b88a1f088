import { z } from "zod";
import type { ContentPart, Message, ToolCall } from "../../core/chat.ts";
import { isReasoningPart } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import { NamedTool, type Params } from "../request.ts";

// What the translations of OpenAI's request into other APIs have in common.

export type Piece =
  | { kind: "text"; text: string }
  | { kind: "inline"; mediaType: string; data: string }
  | { kind: "link"; url: string; isFile: boolean };

const MediaPart = z.union([
  z.object({ image_url: z.object({ url: z.string() }) }).transform(({ image_url }) => image_url.url),
  z.object({ file: z.object({ file_data: z.string() }) }).transform(({ file }) => file.file_data),
  z.object({ file: z.object({ file_url: z.string() }) }).transform(({ file }) => file.file_url),
]);

/** A message's content, without another model's reasoning, or the empty text that both providers refuse. */
export function piecesOf({ content }: Message): (Piece & { cache_control?: unknown })[] {
  const parts: ContentPart[] = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
  const shown = parts.filter((part) => !isReasoningPart(part));
  const pieces = shown.map((part) => ({ ...toPiece(part), cache_control: part.cache_control }));
  return pieces.filter((piece) => piece.kind !== "text" || piece.text !== "");
}

function toPiece(part: ContentPart): Piece {
  if (part.type === "text" || part.type === "refusal") {
    return { kind: "text", text: String(part.text ?? part.refusal ?? "") };
  }
  const url = MediaPart.safeParse(part).data;
  if (!url) throw new InputError("only text, image_url and inline file parts can be translated for it");
  const [prefix, mediaType] = /^data:([\w.+/-]{1,100});base64,/.exec(url) ?? [];
  if (prefix && mediaType) return { kind: "inline", mediaType, data: url.slice(prefix.length) };
  const isFile = part.type === "file";
  if (/^[a-z][a-z\d+.-]{0,30}:\/\//i.test(url)) return { kind: "link", url, isFile };
  throw new InputError(
    `${isFile ? "file_data" : "image_url"} must be a link or have the form data:MEDIA_TYPE;base64,DATA`,
  );
}

export function isInstruction({ role }: Message): boolean {
  return role === "system" || role === "developer";
}

export function instructionText(pieces: Piece[]): string {
  const texts = pieces.flatMap((piece) => (piece.kind === "text" ? piece.text : []));
  if (texts.length < pieces.length) throw new InputError("a system message may hold only text");
  return texts.join("\n\n");
}

/** Both providers want roles to alternate, and the results of parallel calls in one turn. */
export function joinTurns<Role, Part>(turns: [Role, Part[]][]): [Role, Part[]][] {
  const joined: [Role, Part[]][] = [];
  for (const [role, parts] of turns) {
    const last = joined.at(-1);
    if (last?.[0] === role) for (const part of parts) last[1].push(part);
    else if (parts.length > 0) joined.push([role, parts]);
  }
  return joined;
}

export function argumentsOf(call: ToolCall): Params {
  try {
    const value = JSON.parse(call.function.arguments || "{}");
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch {}
  throw new InputError("the arguments of an earlier tool call are not a JSON object");
}

const SharedParams = z.looseObject({
  stop: z.union([z.string().transform((text) => [text]), z.array(z.string())]).optional(),
  tool_choice: z.union([z.enum(["auto", "none", "required"]), z.looseObject({})]).optional(),
  response_format: z
    .object({ type: z.string(), json_schema: z.looseObject({ schema: z.unknown().optional() }).optional() })
    .optional(),
});

/** Takes out the parameters that need translating. */
export function splitParams(params: Params) {
  const parsed = SharedParams.safeParse(params);
  if (!parsed.success) throw new InputError(`${String(parsed.error.issues[0]?.path[0])} is not in OpenAI's format`);
  const { stop, tool_choice, response_format, ...rest } = parsed.data;
  const forcedTool = typeof tool_choice === "object" ? NamedTool.safeParse(tool_choice).data?.function.name : undefined;
  return { stop, toolChoice: tool_choice, forcedTool, format: response_format, rest };
}
