import { Command } from "commander";
import { parseCount, parseNonEmpty, usingServer } from "../options.ts";

export const importCommand = usingServer(
  new Command("import")
    .summary("Import logged traffic from a file of any size.")
    .description(
      "Import logs from JSONL or a JSON array. Each row has messages and a response. " +
        "A row that the server already has adds nothing, so it is safe to run this again.",
    )
    .argument("<file>", "the file, or - for standard input")
    .option("--tag <tag>", "the traffic's tag, by which runs and criteria select it", parseNonEmpty)
    .option("--project <id>", "the project", parseNonEmpty, "prj_default")
    .option("--each-turn", "make a log of every assistant turn, not only of the response")
    .option("--from-line <number>", "skip the rows before this line, to resume sooner", parseCount, 1),
).action(async (file, options) => (await import("../import/import-logs.ts")).importLogs(file, options));
