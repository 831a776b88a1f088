import { describe, expect, it } from "vitest";
import { MAX_SUITES_PER_TEMPLATE } from "../../../src/core/limits.ts";
import { answer } from "../../../src/simulator/marks.ts";
import { expectError, newWorkspace } from "../../support/api.ts";
import { calibratedCriterion, range, runEval, scripted } from "../../support/evals.ts";
import { BAD, controlledProject, runSuite } from "../../support/suites.ts";

describe("a suite", () => {
  it("refuses settings that could not run or would weaken a check, and stores nothing", async () => {
    const { admin, author, settings } = await controlledProject();
    await admin.create("/v1/projects", { id: "prj_other", name: "Other" });
    for (const [change, status, message] of [
      [{ promote_if: { rubric_legal: { min: 0.8 } } }, 400, /names rubric_legal/],
      [{ promote_if: { constructor: { min: 0.8 } } }, 400, /names constructor/],
      [{ promote_if: { exact_match: {} } }, 400, /sets no bound/],
      [{ promote_if: { exact_match: { mni: 0.8 } } }, 400, /Unknown field promote_if.exact_match.mni/],
      [{ promote_if: { exact_match: { min: 80 } } }, 400, /promote_if.exact_match.min/],
      [{ promote_if: { exact_match: { min: 0.9, max: 0.8 } } }, 400, /never be met/],
      [{ metrics: ["exact_mach"] }, 400, /Must be exact_match/],
      [{ metrics: ["assertions"], promote_if: {} }, 400, /nothing to check/],
      [{ metrics: ["rubric_legal"], promote_if: {} }, 400, /needs a judge/],
      [{ assertions: [{ type: "regex_match", value: "(" }] }, 400, /assertions\[0\]/],
      [{ models: ["gpt", "gpt"] }, 400, /only once/],
      [{ models: ["__stored__"] }, 400, /cannot test it/],
      [{ models: ["nobody"] }, 404, /no model "nobody"/],
      [{ judge_model: "auto" }, 400, /never auto/],
      [{ routing_policy_id: "rtp_none" }, 404, /no routing policy/],
      [{ template_id: "tpl_none" }, 404, /no template/],
      [{ project_id: "prj_other" }, 400, /belongs to project prj_default/],
      [{ id: "evs_s" }, 409, /taken/],
    ]) {
      expectError(await author.post("/v1/evals/suites", { ...settings, ...change }), status, message);
    }
    expectError(await author.patch("/v1/evals/suites/evs_s", { metrics: ["exact_match"] }), 400, /names pii_leak/);
    expect((await author.get("/v1/evals/suites")).body.data).toMatchObject([{ id: "evs_s", revision: 1, ...settings }]);
  });

  it("limits the suites of one template", async () => {
    const { author, settings } = await controlledProject();
    const replies = await Promise.all(
      range(MAX_SUITES_PER_TEMPLATE).map(() => author.post("/v1/evals/suites", settings)),
    );
    expect(replies.filter(({ status }) => status === 201)).toHaveLength(MAX_SUITES_PER_TEMPLATE - 1);
    expectError(await author.post("/v1/evals/suites", settings), 400, /which is the limit/);
  });
});

describe("a suite's run", () => {
  it("is numbered, attributed and scored, and is an ordinary run as well", async () => {
    const { admin, author } = await controlledProject({ suite: { models: ["gpt", "auto"] } });
    const first = await runSuite(author, "evs_s");
    expect(first).toMatchObject({
      ...{ object: "assay.eval.run", status: "completed", suite_id: "evs_s", version: 1, attempt: 1, actor: "author" },
      ...{ models: ["gpt", "auto"], case_count: 10, passed: true, routing_policy_id: "rtp_p" },
      scores: { gpt: { exact_match: 0.9, pii_leak: 0 }, auto: { exact_match: 0.9, pii_leak: 0 } },
      counts: { gpt: { exact_match: { scored: 10, unscored: 0, left_out: 0 } } },
    });
    expect(first.intervals.gpt.exact_match).toEqual([expect.closeTo(0.5958, 4), expect.closeTo(0.9821, 4)]);
    expect((await author.get(`/v1/evals/runs/${first.id}`)).body).toEqual(first);
    expect((await author.get(`/v1/evals/${first.id}/gate`)).status).toBe(200);

    await author.create("/v1/templates/tpl_t/versions", BAD);
    const second = await runSuite(admin, "evs_s");
    expect(second).toMatchObject({ version: 2, attempt: 1, template_version: 2, passed: false });
    expect((await author.get(`/v1/evals/${second.id}/gate`)).status).toBe(412);
    const third = await runSuite(author, "evs_s", { template_version: 1, models: ["gemini"] });
    expect(third).toMatchObject({ version: 3, attempt: 2, template_version: 1, models: ["gemini"] });

    const ordinary = await runEval(admin, { baseline_model: "gpt", assertions: [{ type: "completed" }] }, [
      { input: scripted("hi") },
    ]);
    expectError(await author.get(`/v1/evals/runs/${ordinary.id}`), 404, /not a run of a suite/);
    expectError(await author.post(`/v1/evals/runs/${ordinary.id}/report`), 404, /not a run of a suite/);
    for (const path of ["/v1/evals/suites/evs_s/runs", "/v1/evals/runs"]) {
      expect((await author.get(path)).body.data).toEqual([third, second, first]);
    }
  });

  it("starts once for one Idempotency-Key, and numbers runs that start together", async () => {
    const { author } = await controlledProject();
    const start = (key, body = {}) =>
      author.post("/v1/evals/suites/evs_s/runs?wait=30", body, { "idempotency-key": key });
    const runs = (await Promise.all(["a", "a", "b", "c"].map((key) => start(key)))).map(({ body }) => body);
    expect(runs[0].id).toBe(runs[1].id);
    expect(
      runs
        .slice(1)
        .map(({ version }) => version)
        .sort(),
    ).toEqual([1, 2, 3]);
    expectError(await start("a", { models: ["gpt"] }), 409, /another request/);
  });

  it("judges a rubric by the criterion of its name, or else by the judge", async () => {
    const api = await newWorkspace();
    await api.pin("gpt", "script");
    const rows = range(20).map((n) => ({
      input: scripted(answer(n < 12, `case ${n}`)),
      ...(n < 16 && { rubric: "Is right." }),
    }));
    await calibratedCriterion(api, "judge-tpr100-tnr100", { name: "legal", labels: 40 });
    await api.create("/v1/criteria", { name: "tone", judge_prompt: "Is it polite?", judge_model: "judge" });
    const suite = {
      ...{ name: "Rubrics", dataset_id: (await api.upload(rows)).id, models: ["gpt"], judge_model: "judge" },
      metrics: ["rubric_legal", "rubric_tone", "rubric_plain", "assertions"],
      assertions: [{ type: "contains", value: "[[good" }],
    };
    const { id } = await api.create("/v1/evals/suites", suite);
    expect(await runSuite(api, id)).toMatchObject({
      scores: { gpt: { rubric_legal: expect.closeTo(0.6), rubric_tone: null, rubric_plain: 0.75, assertions: 0.6 } },
      counts: { gpt: { rubric_legal: { scored: 20 }, rubric_plain: { scored: 16, left_out: 4 } } },
      null_reasons: { gpt: { rubric_tone: "uncalibrated" } },
      passed: false,
    });

    const start = (body?) => api.post(`/v1/evals/suites/${id}/runs`, body);
    expectError(await start({ template_version: 1 }), 400, /has no template/);
    await api.create("/v1/criteria", { name: "tone", judge_prompt: "Is it kind?", judge_model: "judge" });
    expectError(await start(), 400, /could both judge rubric_tone/);
    await api.patch(`/v1/evals/suites/${id}`, { metrics: ["exact_match"] });
    expectError(await start(), 400, /exact_match applies to no case/);
  });
});
