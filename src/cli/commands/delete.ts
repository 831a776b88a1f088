import { Command } from "commander";
import { connected } from "../connect.ts";
import { type ServerOptions, usingServer } from "../program.ts";
import { print, printJson } from "../terminal.ts";

export const deleteCommand = usingServer(
  new Command("delete")
    .summary("Delete runs, and free their space.")
    .description(
      "Delete runs, with their answers, reports and spot checks. Runs that reused their answers lose their content. Each deleted run still counts as a try, and the audit log keeps its rows. It stops at the first that is refused.",
    )
    .argument("<runs...>", "the runs (evr_…)"),
).action(async (ids: string[], options: ServerOptions) => {
  const deleted = [...new Set(ids)];
  await connected({ ...options, onlyReads: true }, async ({ client }) => {
    for (const id of deleted) {
      await client.evals.delete(id);
      if (!options.json) print(`Deleted ${id}.`);
    }
  });
  if (options.json) printJson({ deleted });
});
