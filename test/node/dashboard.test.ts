import * as fc from "fast-check";
import { expect, test } from "vitest";
import { projectLabels } from "../../src/dashboard/judges/calibration.ts";
import { diffMessages } from "../../src/dashboard/templates/diff-lines.ts";
import { inPercent, reword } from "../../src/dashboard/ui/api-wording.ts";
import { dollars, exactHundredths, hundredths, rateOf } from "../../src/dashboard/ui/format.ts";

test("a rate is never rounded onto a threshold, 0 or 100", () => {
  expect(hundredths(0.7291)).toBe("72.9");
  expect(hundredths(0.79996, [0.8])).toBe("79.996");
  expect(hundredths(0.99999)).toBe("99.999");
  expect(hundredths(0.00001)).toBe("0.001");
  expect(hundredths(-0.05004, [-0.05])).toBe("−5.004");
  expect([0, 1].map((rate) => hundredths(rate))).toEqual(["0.0", "100.0"]);
});

test("a threshold typed in percent is the very number that the API would be given", () => {
  for (let basisPoints = 0; basisPoints <= 10_000; basisPoints++) {
    const rate = basisPoints / 10_000;
    expect(rateOf(exactHundredths(rate))).toBe(rate);
  }
  expect(rateOf("")).toBeUndefined();
});

test("a small cost is not shown as nothing", () => {
  expect([0, 0.00004, 0.5, 1234.567].map(dollars)).toEqual(["$0.00", "$0.000040", "$0.50", "$1,234.57"]);
});

test("more labels narrow the interval, and one kind of label alone projects nothing", () => {
  const rows = projectLabels({ tp: 9, fn: 0, tn: 7, fp: 2, unscored: 0 });
  expect(rows[0]).toEqual({ labels: 18, reach: null, switchSamples: null });
  expect(rows[3].reach).toBeLessThan(rows[1].reach);
  expect(projectLabels({ tp: 9, fn: 1, tn: 0, fp: 0, unscored: 0 })).toEqual([]);
});

test("a diff marks a line exactly when the messages differ", async () => {
  const content = fc
    .array(fc.constantFrom("user", "system", "\n", " ", "\u200b"), { maxLength: 3 })
    .map((parts) => parts.join(""));
  const message = fc.record(
    { role: fc.constantFrom("user", "system"), content, name: fc.constant("a") },
    { requiredKeys: ["role", "content"] },
  );
  const messages = fc.array(message, { maxLength: 2 });
  const property = fc.property(messages, messages, (before, after) => {
    const isMarked = diffMessages(before, after).some(({ change }) => change);
    expect(isMarked).toBe(JSON.stringify(before) !== JSON.stringify(after));
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a diff shows characters that the eye would miss, and text cannot pose as a message", () => {
  const user = (content) => ({ role: "user", content });
  expect(diffMessages([user("Hi")], [user("Hi\u200b")]).at(-1)).toMatchObject({ change: "added", text: "Hi‹U+200B›" });
  expect(diffMessages([user("a"), user("b")], [user("a\nuser\nb")]).filter(({ change }) => change)).toHaveLength(2);
});

test.each([
  [
    'The rate of "gpt 0.5" is 0.275 (95% interval 0.100 to 1.000).',
    'The rate of "gpt 0.5" is 27.5% (95% interval 10.0% to 100.0%).',
  ],
  ["is 0.79996 (1 of 2), below the required 0.8.", "is 79.996% (1 of 2), below the required 80%."],
  ["1 of 2 checks did not pass. It meets the required 1.", "1 of 2 checks did not pass. It meets the required 100%."],
  ["A minus B is -0.031, inside the margin of 0.05.", "A minus B is −3.1 pts, inside the margin of 5 pts."],
  ["is 1.000, which meets the minimum of 1.", "is 100.0%, which meets the minimum of 100%."],
  ["on llama-1.5 or v0.3, for $0.25", "on llama-1.5 or v0.3, for $0.25"],
])("a gate's reason is shown in percent: %s", (reason, shown) => {
  expect(inPercent(reason)).toBe(shown);
});

test("the API's words become the screen's, but not inside the user's own text", () => {
  const shown = (message) =>
    reword(message)
      .map((part) => (typeof part === "string" ? part : `<${part.href ?? part.id}>`))
      .join("");
  expect(shown("Too big: expected string to have <=2000 characters")).toBe("Use at most 2,000 characters.");
  expect(shown("Too small: expected array to have >=1 items")).toBe("Choose at least one.");
  expect(shown("criterion crt_a is stale. Label, then POST /v1/criteria/crt_a/calibrate.")).toBe(
    "judge <crt_a> is stale. Label, then </judges/crt_a>.",
  );
  expect(
    shown('No model "criterion ds_a". Check the name against GET /v1/models, or pin it with PUT /v1/models/{name}.'),
  ).toBe('No model "criterion ds_a". Choose one from the list, or </settings/models>.');
});
