import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { calibratedCriterion, newCriterion, range, runEval } from "../support/evals.ts";

/** Logs whose judge's verdict is set by a mark. The first `wrong` of each class get the opposite of their label. */
async function labelTraffic(api, criterion, { each = 20, wrong = 2, tag = "support" } = {}) {
  const labels = ["pass", "fail"].flatMap((verdict) =>
    range(each).map((n) => ({ request_id: `${tag}-${verdict}-${n}`, verdict, critique: `Note ${n}` })),
  );
  const rows = labels.map(({ request_id, verdict }, n) => ({
    request_id,
    messages: [{ role: "user", content: `About ${request_id}` }],
    response: `[[say:${(verdict === "pass") === n % each >= wrong ? "pass" : "fail"}]]`,
  }));
  await api.create("/v1/logs/import", { tag, rows });
  return api.create(`/v1/criteria/${criterion.id}/labels`, { labels });
}

const calibrate = async (api, { id }, body?) => (await api.post(`/v1/criteria/${id}/calibrate?wait=30`, body)).body;

describe("calibration on logs", () => {
  it("measures the judge on its population's labels, and lists what it got wrong", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api, "judge", { population: "support" });
    expect(criterion).toMatchObject({ trust: "unmeasured", calibrating: false, calibration: null });
    expectError(await api.post(`/v1/criteria/${criterion.id}/calibrate`), 400, /no labelled logs tagged "support"/);
    await labelTraffic(api, criterion);
    expect(await labelTraffic(api, criterion, { tag: "sales", wrong: 20 })).toEqual({
      labelled: 40,
      outside_population: 40,
      counts: { pass: 20, fail: 20 },
    });

    expect((await api.post(`/v1/criteria/${criterion.id}/calibrate`)).status).toBe(202);
    const { body } = await api.get(`/v1/criteria/${criterion.id}?wait=30`);
    expect(body).toMatchObject({
      trust: "trusted",
      calibrating: false,
      calibration: { tp: 18, fn: 2, tn: 18, fp: 2, unscored: 0, tpr: 0.9 },
    });
    const wrong = (await api.get(`/v1/criteria/${criterion.id}/disagreements`)).body.data;
    expect(wrong.map(({ request_id }) => request_id)).toEqual([
      "support-pass-0",
      "support-pass-1",
      "support-fail-0",
      "support-fail-1",
    ]);
    expect(wrong[1]).toMatchObject({
      label: "pass",
      verdict: "fail",
      answer: "[[say:fail]]",
      reason: "Simulated.",
      critique: "Note 1",
    });
    expect((await api.get(`/v1/criteria/${criterion.id}/certificate`)).body).toMatchObject({
      trust: "trusted",
      population: "support",
      calibration: body.calibration,
    });
    expect((await api.get("/v1/evals")).body.data).toEqual([]);
  });

  it.each([
    [{ each: 9, wrong: 0 }, "under_measured"],
    [{ each: 20, wrong: 9 }, "no_signal"],
  ])("does not trust %o", async (traffic, trust) => {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api, "judge");
    await labelTraffic(api, criterion, traffic);
    expect((await calibrate(api, criterion)).trust).toBe(trust);
    expect((await api.get(`/v1/criteria/${criterion.id}/power`)).body).toMatchObject({
      required_samples: null,
      reason: expect.stringContaining(trust),
    });
  });

  it("shows why a calibration failed", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api, "judge-broke");
    await labelTraffic(api, criterion);
    expect(await calibrate(api, criterion)).toMatchObject({
      trust: "unmeasured",
      calibrating: false,
      calibration_error: { message: expect.stringMatching(/quota/) },
    });
  });
});

describe("labels", () => {
  it("keeps the newest, draws only unlabelled logs, and can withdraw one", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api, "judge", { population: "support" });
    const path = `/v1/criteria/${criterion.id}/labels`;
    await labelTraffic(api, criterion, { each: 2 });
    const changed = await api.create(path, {
      labels: [
        { request_id: "support-pass-0", verdict: "pass" },
        { request_id: "support-pass-0", verdict: "fail" },
      ],
    });
    expect(changed.counts).toEqual({ pass: 1, fail: 3 });
    expect((await api.get(`${path}?limit=2`)).body.data).toMatchObject([
      { request_id: "support-pass-0", verdict: "fail", critique: null },
      { critique: "Note 1" },
    ]);
    expect((await api.get(`${path}/next`)).body.data).toEqual([]);

    expect((await api.delete(`${path}/support-fail-1`)).status).toBe(200);
    const next = await api.get(`${path}/next`);
    expect(next.body.data.map(({ request_id }) => request_id)).toEqual(["support-fail-1"]);
    expect(next.text).not.toContain("verdict");
    expectError(
      await api.post(path, {
        labels: [
          { request_id: "support-fail-1", verdict: "pass" },
          { request_id: "ghost", verdict: "pass" },
        ],
      }),
      404,
      /ghost/,
    );
    expect((await api.get(path)).body.counts).toEqual({ pass: 1, fail: 2 });
  });
});

describe("several labellers", () => {
  async function team() {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api, "judge");
    const rows = range(30).map((n) => ({
      request_id: `log-${n}`,
      messages: [{ role: "user", content: `${n}` }],
      response: "[[say:pass]]",
    }));
    await api.create("/v1/logs/import", { rows });
    const people = await Promise.all(["ana", "ben", "cho"].map((name) => api.as(name, ["label"])));
    return { api, criterion, people, path: `/v1/criteria/${criterion.id}/labels` };
  }
  const idsIn = ({ body }) => body.data.map(({ request_id }) => request_id);

  it("each have their own label, and a log passes only if most say so", async () => {
    const { api, criterion, people, path } = await team();
    const [ana, ben] = people;
    // By log, a letter for each labeller.
    const votes = ["ppp", "ppf", "pf", "ff", "p"];
    for (const [who, person] of people.entries()) {
      const given = votes.flatMap((vote, n) =>
        vote[who] ? { request_id: `log-${n}`, verdict: vote[who] === "p" ? "pass" : "fail" } : [],
      );
      await person.create(path, { labels: given });
    }
    expect((await api.get(path)).body.counts).toEqual({ pass: 3, fail: 2 });
    expect(await calibrate(api, criterion)).toMatchObject({
      calibration: { tp: 3, fp: 2 },
      agreement: {
        ...{ labellers: 3, shared: 4, disputed: 2, disputed_request_ids: ["log-2", "log-1"] },
        ...{ rate: expect.closeTo(7 / 12, 9), kappa: expect.closeTo(23 / 143, 9) },
      },
    });
    expect(idsIn(await api.get(`${path}?disputed=true`)).sort()).toEqual(["log-1", "log-1", "log-1", "log-2", "log-2"]);

    expectError(await ben.delete(`${path}/log-4`), 403, /Only they or an admin/);
    expectError(await ana.delete(`${path}/log-2?actor=ben`), 403, /Only they or an admin/);
    expect(idsIn(await ben.get(`${path}/next?second_opinion=true`))).toEqual(["log-4"]);
    await Promise.all([
      ben.delete(`${path}/log-2`),
      api.delete(`${path}/log-1?actor=ana`),
      api.delete(`${path}/log-0`),
    ]);
    const { data, counts } = (await api.get(path)).body;
    expect([data.length, counts]).toEqual([6, { pass: 2, fail: 2 }]);
  });

  it("may give a second opinion as soon as the one who was dealt a log has labelled it", async () => {
    const { people, path } = await team();
    const [request_id] = idsIn(await people[0].get(`${path}/next?limit=2`));
    await people[0].post(path, { labels: [{ request_id, verdict: "pass" }] });
    expect(idsIn(await people[1].get(`${path}/next?second_opinion=true`))).toEqual([request_id]);
    expect(idsIn(await people[2].get(`${path}/next?second_opinion=true`))).toEqual([]);
  });

  it("are dealt different logs, until they have kept them for ten minutes", async () => {
    const { people, path } = await team();
    const hands = await Promise.all(people.map(async (person) => idsIn(await person.get(`${path}/next?limit=10`))));
    expect(new Set(hands.flat()).size).toBe(30);
    expect(idsIn(await people[0].get(`${path}/next`)).sort()).toEqual(hands[0].sort());
    await env.DB.prepare("update label_deals set until = '2000' where actor = 'ben'").run();
    expect(idsIn(await people[0].get(`${path}/next`))).toHaveLength(20);
  });
});

describe("a calibration", () => {
  it.each([
    ["prompt", (api, path) => api.patch(path, { judge_prompt: "Another question?" }), "unmeasured"],
    ["population", (api, path) => api.patch(path, { population: "sales" }), "unmeasured"],
    ["judge's pin", (api) => api.pin("judge", "judge-tpr50-tnr50"), "unmeasured"],
    [
      "judge's parameters",
      (api) => api.pin("judge", "judge-tpr90-tnr90", { params: { temperature: 1 } }),
      "unmeasured",
    ],
    ["judge's price", (api) => api.pin("judge", "judge-tpr90-tnr90", { price: { input: 1, output: 1 } }), "trusted"],
    ["name", (api, path) => api.patch(path, { name: "Renamed", judge_model: "judge" }), "trusted"],
  ])("after a change of the %s", async (_, change, trust) => {
    const api = await newWorkspace();
    const criterion = await calibratedCriterion(api, "judge-tpr90-tnr90", { labels: 60 });
    const run = await runEval(api, { baseline_model: "__stored__", criterion_id: criterion.id }, [
      { input: "a", output: "[[say:pass]]" },
    ]);
    await change(api, `/v1/criteria/${criterion.id}`);
    expect((await api.get("/v1/criteria")).body.data[0].trust).toBe(trust);
    expect((await api.get(`/v1/evals/${run.id}`)).body.criterion).toMatchObject({
      trust: "trusted",
      calibration: criterion.calibration,
    });
  });

  it("uses the cases of a dataset that have both an output and a label", async () => {
    const api = await newWorkspace();
    const criterion = await newCriterion(api, "judge");
    const dataset = await api.upload([
      { question: "a", output: "[[say:pass]]", label: "fail" },
      { question: "b", output: "[[say:pass]]" },
    ]);
    expect((await calibrate(api, criterion, { dataset_id: dataset.id })).calibration).toMatchObject({
      tp: 0,
      fn: 0,
      tn: 0,
      fp: 1,
    });
    expectError(
      await api.post("/v1/criteria", { name: "x", judge_prompt: "x", judge_model: "auto" }),
      400,
      /never auto/,
    );
  });
});

describe("the disagreements of a dataset, with logging off", () => {
  const wrong = (question) => ({ question, output: "<think>Hm.</think>[[say:pass]]", label: "fail" });

  it("show its prompts and answers until it is erased, and never those of its successor", async () => {
    const api = await newWorkspace();
    const criterion = await newCriterion(api, "judge");
    const rows = [{ question: "unlabelled" }, wrong("a"), { ...wrong("agreed"), label: "pass" }, wrong("b")];
    await api.upload(rows, { id: "ds_labels" });
    await api.create("/v1/templates", { id: "tpl_ask", name: "Ask", prompt: "Ask {{ question }}" });
    await calibrate(api, criterion, { dataset_id: "ds_labels", template_id: "tpl_ask" });
    await api.create("/v1/templates/tpl_ask/versions", { prompt: "Later {{ question }}" });
    const listed = async (query = "") => (await api.get(`/v1/criteria/${criterion.id}/disagreements${query}`)).body;
    const shown = (content) => ({ prompt: [{ role: "user", content }], answer: "[[say:pass]]", reason: null });

    expect((await listed()).data).toMatchObject([shown("Ask a"), shown("Ask b")]);
    expect((await listed(`?cursor=${(await listed("?limit=1")).next_cursor}`)).data).toMatchObject([shown("Ask b")]);
    await api.delete("/v1/evals/datasets/ds_labels");
    await api.upload(rows.toReversed(), { id: "ds_labels" });
    expect((await listed()).data).toMatchObject(Array(2).fill({ prompt: null, answer: null }));
  });

  it("end a page of long cases early, and lose none", async () => {
    const api = await newWorkspace();
    const criterion = await newCriterion(api, "judge");
    const dataset = await api.upload(range(11).map((n) => wrong(`${n} ${"word ".repeat(190_000)}`)));
    await calibrate(api, criterion, { dataset_id: dataset.id });
    const path = `/v1/criteria/${criterion.id}/disagreements`;
    const first = (await api.get(path)).body;
    const second = (await api.get(`${path}?cursor=${first.next_cursor}`)).body;
    expect([first.data.length, second.data.length, second.next_cursor]).toEqual([9, 2, null]);
  });
});
