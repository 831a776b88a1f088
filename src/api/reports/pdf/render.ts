// Import this module lazily: it loads pdfkit and the fonts. Keep zod and drizzle out of its imports, because the bundler
// wraps all that a lazy module reaches in functions, and that slows every start.
import type { ShownReport } from "../schema.ts";
import { writeDecision } from "./decision.ts";
import { writeFailures } from "./failures.ts";
import { writeEvidence, writeJudges, writeLimits, writeSetup } from "./provenance.ts";
import { writeScores } from "./scores.ts";
import { Sheet } from "./sheet.ts";

const PARTS = [writeDecision, writeScores, writeFailures, writeJudges, writeSetup, writeLimits, writeEvidence];

/** The report as a document for a risk committee. The same report gives the same bytes. */
export function renderReport(report: ShownReport): Promise<Uint8Array> {
  const sheet = new Sheet(`Model evaluation report: ${report.suite_name}`, report.created_at);
  for (const write of PARTS) write(sheet, report);
  return sheet.finish(`Assay report ${report.id} · ${report.passed ? "passed" : "not passed"}`);
}
