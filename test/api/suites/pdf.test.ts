import * as fc from "fast-check";
import { getDocumentProxy } from "unpdf";
import { describe, expect, it } from "vitest";
import { percent } from "../../../src/api/pdf/decision.ts";
import { orderLines } from "../../../src/api/pdf/typesetter.ts";
import { calibratedCriterion, range } from "../../support/evals.ts";
import { controlledProject, reply } from "../../support/suites.ts";

const A4 = { width: 595, height: 842 };

/** The PDF's text, after checking that all of it lies within the margins. */
async function readPdf(api, { id }, query = "") {
  const response = await api.fetch(`/v1/evals/reports/${id}?format=pdf${query}`);
  expect([response.status, response.headers.get("content-type")]).toEqual([200, "application/pdf"]);
  const pdf = await getDocumentProxy(await response.bytes());
  const pages = await Promise.all(range(pdf.numPages).map(async (n) => (await pdf.getPage(n + 1)).getTextContent()));
  const items = pages.flatMap((page) => page.items).filter(({ str }) => str.trim());
  const isOutside = ({ transform: [, , , , x, y], width }) =>
    x < 50 || x + width > A4.width - 50 || y < 20 || y > A4.height - 50;
  expect(items.filter(isOutside)).toEqual([]);
  return items.map(({ str }) => str).join(" ");
}

describe("a report's PDF", () => {
  it("opens with the decision, and holds all that a committee needs", async () => {
    const suite = {
      models: ["gpt", "auto"],
      metrics: ["exact_match", "pii_leak", "rubric_legal"],
      judge_model: "judge",
    };
    const { admin, report } = await controlledProject({ suite });
    await calibratedCriterion(admin, "judge-tpr100-tnr100", { id: "crt_c", name: "legal", labels: 20 });
    await report();
    const made = await report();
    const text = await readPdf(admin, made);
    expect(text.slice(0, 200)).toContain("Decision: PASSED");
    for (const expected of [
      "This is attempt 2",
      "exact_match: must be at least 80%",
      "gpt 90.0% 59.6% to 98.2% 10 Met",
      "Case case_9 gpt: failed exact_match",
      "under criterion crt_c. Calibrated",
      "Version 1 of template Template (tpl_t)",
      "Project Default (prj_default)",
      "cases.jsonl (ds_d)",
      "rtp_p: auto tries gpt, then gemini",
      "Model gemini script-other",
      "Run by author",
      "Region global",
      "Limits of the method",
      ...[made.claim_digest, made.digest, made.template_digest, made.dataset_digest],
    ]) {
      expect(text).toContain(expected);
    }
    expect(text).not.toContain("[U+");
  });

  it("loses no text silently, and forgets text that was erased", async () => {
    const answers = [
      "Größe, Việt Nam, Договор, office",
      "契約 a\u202Eb",
      "x".repeat(5000),
      "חוזה ".repeat(500),
      "\n".repeat(900),
    ];
    const cases = answers.map((answer, n) => ({
      input: { good: reply(answer) },
      expected: n < 3 ? "yes" : undefined,
      rubric: n < 3 ? undefined : answer.trim() || "Says something.",
    }));
    const suite = { name: "Résumé 契約", metrics: ["exact_match", "pii_leak", "rubric_any"], judge_model: "judge" };
    const { admin, report } = await controlledProject({ cases, suite, logging: true });
    await admin.create("/v1/templates/tpl_t/versions", { prompt: "Shared instructions.\n{{ good }}" });
    const made = await report();
    const text = await readPdf(admin, made);
    for (const expected of [
      "Decision: NOT PASSED",
      answers[0],
      "[U+5951][U+7D04] a[U+202E]b",
      "[U+…] is the Unicode number",
      "the middle of this long text is left out",
      "Not calibrated",
    ]) {
      expect(text).toContain(expected);
    }
    expect(text.match(/Shared instructions/g)).toHaveLength(1);
    expect(await readPdf(admin, made, "&with_content=false")).not.toContain("Größe");
    await admin.delete(`/v1/evals/${made.run_id}/content`);
    const erased = await readPdf(admin, made);
    expect(erased).toContain("has been erased");
    expect(erased).not.toContain("Größe");
  });

  it("never rounds a score onto the other side of its threshold", () => {
    expect(percent(0.79996, { min: 0.8, max: null })).toBe("79.996%");
    expect(percent(1 / 100_000, { min: null, max: 0 })).toBe("0.001%");
    expect(percent(0.8, { min: 0.8, max: null })).toBe("80.0%");
  });
});

describe("right-to-left text", () => {
  const shown = (lines, direction = "auto") => orderLines(lines, direction).map(({ pieces }) => pieces.join("|"));

  it("puts words in display order, with numbers forwards and brackets mirrored", () => {
    expect(shown(["סעיף (12) של ", "Acme בלבד."])).toEqual(["של| |(|1|2|)| |סעיף", ".|בלבד| |Acme"]);
    expect(shown(["البند ١٢"])).toEqual(["١|٢| |البند"]);
    expect(shown(["שלום עולם wrote it"], "ltr")).toEqual(["עולם| |שלום| |wrote| |it"]);
  });

  it("keeps every character of every line", async () => {
    const line = fc.string({ unit: fc.constantFrom(..."אבج١ـab1 .-😀\u05B4\u0301"), maxLength: 12 });
    const sorted = (text) => [...text].sort();
    await fc.assert(
      fc.property(fc.array(line, { minLength: 1, maxLength: 3 }), (lines) => {
        const kept = orderLines(lines, "auto").map(({ pieces }) => sorted(pieces.join("")));
        expect(kept).toEqual(lines.map((each) => sorted(each.trimEnd())));
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});
