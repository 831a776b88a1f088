import type { Message } from "../chat/schema.ts";
import { parseText, Rendering } from "./liquid.ts";

type Renderer = (rendering: Rendering) => unknown;

/** Parses a template once, for many renders. Both steps throw an `InputError` for what the user must mend. */
export function compileTemplate(messages: Message[]): (variables: Record<string, unknown>) => Message[] {
  const compiled = messages.map((message) => ({ message, content: compile(message.content) }));
  return (variables) => {
    const rendering = new Rendering(variables);
    return compiled.map(({ message, content }) =>
      message.content ? ({ ...message, content: content(rendering) } as Message) : message,
    );
  };
}

/** Every string in a message's content is a template: its text, or the text and URLs of its parts. */
function compile(content: unknown): Renderer {
  if (typeof content === "string") {
    const templates = parseText(content);
    return (rendering) => rendering.render(templates);
  }
  if (typeof content !== "object" || content === null) return () => content;
  if (Array.isArray(content)) {
    const items = content.map(compile);
    return (rendering) => items.map((item) => item(rendering));
  }
  const members = Object.entries(content).map(([key, value]) => [key, compile(value)] as const);
  return (rendering) => Object.fromEntries(members.map(([key, member]) => [key, member(rendering)]));
}
