import type { z } from "zod";
import { commit } from "../audit/commit.ts";
import type { Message } from "../core/chat.ts";
import { digestOf } from "../core/digest.ts";
import { InputError } from "../core/input.ts";
import { compileTemplate } from "../core/templates.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { byId } from "../platform/rows.ts";
import { templates, templateVersions } from "../platform/schema/publishing.ts";
import { loadTemplate } from "../platform/template-store.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import type { NewTemplate, NewVersion } from "./template-schema.ts";

/** Some writer wins every round, so this many at once all succeed. */
const MAX_NUMBERING_ROUNDS = 50;

export async function createTemplate(context: ActorContext, body: z.output<typeof NewTemplate>): Promise<string> {
  const { id = newId("tpl"), project_id, name } = body;
  const messages = checkedMessages(body);
  await loadProject(context, project_id, "project_id");
  const row = { id, workspace_id: context.workspaceId, created_at: now(), project_id, name, version: 1 };
  const { event, write } = versionRecord(context, id, 1, messages);
  await commit(context, {
    event: { ...event, type: "template.created", data: { ...event.data, project_id } },
    writes: [context.db.insert(templates).values(row), write],
  });
  return id;
}

/** Gives the new version's number. The audit event must state it, so a writer that loses a number tries the next. */
export async function addVersion(
  context: ActorContext,
  id: string,
  body: z.output<typeof NewVersion>,
): Promise<number> {
  const messages = checkedMessages(body);
  const numberTaken = new ApiError("conflict", `Many versions of ${id} are being added at once. Retry.`);
  for (let round = 1; ; round++) {
    const version = (await loadTemplate(context, id)).version + 1;
    const { event, write } = versionRecord(context, id, version, messages);
    try {
      await commit(context, {
        event: { ...event, type: "template.version_added" },
        writes: [
          write,
          context.db
            .update(templates)
            .set({ version })
            .where(byId(context, templates, id)),
        ],
        conflict: () => numberTaken,
      });
      return version;
    } catch (error) {
      if (error !== numberTaken || round === MAX_NUMBERING_ROUNDS) throw error;
    }
  }
}

function checkedMessages({ messages, prompt }: z.output<typeof NewVersion>): Message[] {
  if (!messages === !prompt) throw invalid("Give either messages or prompt.", "messages");
  const given: Message[] = messages ?? [{ role: "user", content: prompt }];
  for (const [position, message] of given.entries()) {
    try {
      compileTemplate([message]);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const param = messages ? `messages[${position}].content` : "prompt";
      throw invalid(`${param}: ${error.message}`, param);
    }
  }
  return given;
}

function versionRecord(
  { db, workspaceId, actor }: ActorContext,
  template_id: string,
  version: number,
  messages: Message[],
) {
  const [event_id, digest] = [newId("evt"), digestOf(messages)];
  const row = { workspace_id: workspaceId, template_id, version, created_at: now(), actor, digest, event_id, messages };
  return {
    event: { id: event_id, subject: template_id, data: { version, digest } },
    write: db.insert(templateVersions).values(row),
  };
}
