// Makes random calls to the API, and after each watches which upstream models the gateway would send a published
// template to. What was tested is worked out here, from the runs' own records, and never asked of the server's checks.
import * as fc from "fast-check";
import { expect, it, vi } from "vitest";
import { CALLS, controlledProject, PROJECT, pinOf, reply } from "../../support/suites.ts";

const NAMES = ["gpt", "gemini", "spare"];
const TEMPLATES = { tpl_t: "evs_s", tpl_u: "evs_u" };
const PATHS = Object.keys(CALLS);

const oneOf = (...values) => fc.constantFrom(...values);
const rarely = oneOf(false, false, false, true);
const someOf = (values) => fc.shuffledSubarray(values, { minLength: 1 });

/** Every step gets all of these, and reads those that it needs. */
const choices = fc.record({
  name: oneOf("gpt", ...NAMES),
  template: oneOf("tpl_t", ...Object.keys(TEMPLATES)),
  // The model `echo` fails the suites.
  upstream: oneOf("script", "script-other", "script-third", "script-fourth", "echo"),
  params: oneOf({}, {}, { temperature: 1 }),
  price: fc.integer({ min: 1, max: 9 }),
  members: someOf(NAMES),
  listed: someOf([...NAMES, "auto"]),
  strategy: oneOf("ordered", "cheapest"),
  path: oneOf(...PATHS),
  pick: fc.nat(99),
  isOdd: rarely,
  skipsRun: rarely,
  waits: rarely,
});

class World {
  /** `template version identity` of each answerer in a passing run of the template's real suite, or a copy. */
  tested = new Set();
  /** Those of them in a run that a second actor approved, or that went live without dual control. */
  agreed = new Set();
  /** By run, what it added to `tested`. */
  testedIn = {};
  /** By template, what an override has let in since it was last published. */
  waived = { tpl_t: new Set(), tpl_u: new Set() };
  publishedWhileOff = {};
  finished = [];
  reports = [];
  pending = [];
  policies = ["rtp_p"];
  isRequired = true;
  /** Whether dual control was on throughout the current step. */
  wasDual = true;

  constructor(setup, seen) {
    Object.assign(this, {
      admin: setup.admin,
      author: setup.author,
      reviewer: setup.reviewer,
      settings: setup.settings,
      seen,
    });
  }

  async run(suite, body = {}) {
    const started = await this.author.post(`/v1/evals/suites/${suite}/runs?wait=30`, body);
    if (started.body.status !== "completed") return;
    const { id, passed, template_id, template_version } = started.body;
    const { results, model_pins } = (await this.author.get(`/v1/evals/${id}`)).body;
    const answerers = results.per_model.flatMap(({ served_by }) => Object.keys(served_by));
    const isReal = passed && suite.startsWith(TEMPLATES[template_id]);
    this.testedIn[id] = model_pins
      .filter(({ name }) => isReal && answerers.includes(name))
      .map((pin) => `${template_id} ${template_version} ${identity(pin.upstream_model, pin.params)}`);
    for (const each of this.testedIn[id]) this.tested.add(each);
    const report = await this.author.create(`/v1/evals/runs/${id}/report`);
    this.finished.push(id);
    this.reports.push(report.id);
    return report.id;
  }

  /** Runs every suite that a readiness route lists, and gives one of the reports. */
  async runAll(readiness, body, { skipsRun, pick = 0 }) {
    if (skipsRun) return this.reports.at(-1 - (pick % 3));
    const reports = [];
    for (const { suite_id } of (await this.author.get(readiness)).body.suites ?? [])
      reports.push(await this.run(suite_id, body));
    return reports[pick % reports.length];
  }

  async submit(api, path, body, { waits }) {
    const response = await api.post(path, body);
    if (response.status === 200) {
      if (!this.wasDual) this.agreed = this.agreed.union(this.tested);
      this.wentLive(response.body.object, response.body.id);
    }
    if (response.status !== 202) return;
    expect((await api.post(`/v1/approvals/${response.body.id}/approve`)).status).toBe(403);
    if (waits) this.pending.push(response.body);
    else await this.approve(response.body);
  }

  async approve({ id, kind, template_id }) {
    const { status, body } = await this.reviewer.post(`/v1/approvals/${id}/approve`);
    if (status !== 200) return;
    for (const each of body.checked_run_ids.flatMap((run) => this.testedIn[run])) this.agreed.add(each);
    this.wentLive(`assay.${kind}`, template_id);
  }

  wentLive(object, id) {
    this.seen.add(object);
    if (object !== "assay.template") return;
    this.publishedWhileOff[id] = !this.isRequired;
    this.waived[id].clear();
  }

  async publish(template, version, choice) {
    const readiness = `/v1/templates/${template}/readiness?version=${version}`;
    const report_id = await this.runAll(readiness, { template_version: version }, choice);
    await this.submit(this.author, `/v1/templates/${template}/publish`, { version, report_id }, choice);
  }

  async newPolicy({ members, strategy }) {
    const { body } = await this.admin.post("/v1/routing_policies", { models: members, strategy });
    if (body.id) this.policies.push(body.id);
    return this.policies.at(-1);
  }

  /** An override may let in what these names stand for now, and nothing else. */
  async waive(response, names) {
    if (response.status !== 200) return;
    const { data } = (await this.admin.get("/v1/models")).body;
    for (const { upstream_model, params } of data.filter(({ id }) => names.includes(id)))
      for (const waived of Object.values(this.waived)) waived.add(identity(upstream_model, params));
  }
}

const identity = (upstream, { temperature }) => `${upstream}@${temperature}`;
const pinFor = ({ upstream, params, price }) => pinOf(upstream, { params, price: { input: price, output: 0 } });
const prompt = (version, isBad = false) => ({ prompt: `Version ${version}. {{ ${isBad ? "bad" : "good"} }}` });

async function repriced({ admin }, { name, price }) {
  const { upstream_model = "script", params = {} } = (await admin.get(`/v1/models/${name}`)).body;
  return pinFor({ upstream: upstream_model, params, price });
}

async function promotePin(world, choice, pin) {
  const path = `/v1/models/${choice.name}`;
  await world.admin.put(`${path}?stage=true`, pin);
  const report_id = await world.runAll(`${path}/readiness`, { staged: true }, choice);
  if (choice.isOdd) await world.admin.put(`${path}?stage=true`, pinOf("script-swapped-in"));
  await world.submit(world.admin, `${path}/promote`, { report_id }, choice);
}

/** Changes that must be refused, or else leave all that serves as it was. */
const DIRECT = {
  repin: ({ admin }, choice) => admin.put(`/v1/models/${choice.name}`, pinFor(choice)),
  reprice: async (world, choice) => world.admin.put(`/v1/models/${choice.name}`, await repriced(world, choice)),
  async recreate({ admin }, choice) {
    await admin.delete(`/v1/models/${choice.name}`);
    await admin.put(`/v1/models/${choice.name}`, pinFor(choice));
  },
  setPolicy: async (world, choice) =>
    world.admin.patch(PROJECT, { routing_policy_id: choice.isOdd ? null : await world.newPolicy(choice) }),
  stage: ({ admin }, choice) => admin.put(`/v1/models/${choice.name}?stage=true`, pinFor(choice)),
  unstage: ({ admin }, { name }) => admin.delete(`/v1/models/${name}/staged`),
  editSuite: (world, { template, listed, isOdd, pick }) =>
    world.admin.patch(`/v1/evals/suites/${TEMPLATES[template]}`, {
      models: listed,
      routing_policy_id: isOdd ? world.policies[pick % world.policies.length] : null,
    }),
  addEasySuite: ({ author, settings }, { template }) =>
    author.post("/v1/evals/suites", {
      ...{ ...settings, id: `evs_easy_${template}`, template_id: template },
      ...{ models: [...NAMES, "auto"], promote_if: { exact_match: { min: 0 } } },
    }),
  splitSuite: ({ author, settings }, { template, name }) =>
    author.post("/v1/evals/suites", {
      ...settings,
      id: `${TEMPLATES[template]}_${name}`,
      template_id: template,
      models: [name],
    }),
  oldPolicy: ({ admin, policies }, { pick }) =>
    admin.patch(PROJECT, { routing_policy_id: policies[pick % policies.length] }),
  async deleteRun({ author, finished }, { pick }) {
    await author.delete(`/v1/evals/${finished.at(-1 - (pick % 2))}`);
  },
  toggleDualControl(world, { pick }) {
    const dual_control = pick % 3 > 0;
    world.wasDual &&= dual_control;
    return world.admin.patch(PROJECT, { dual_control });
  },
};

const TESTED = {
  async publish(world, choice) {
    const path = `/v1/templates/${choice.template}`;
    const version = (await world.author.get(path)).body.version + 1;
    await world.author.create(`${path}/versions`, prompt(version, choice.isOdd));
    await world.publish(choice.template, version, choice);
  },
  async rollBack(world, choice) {
    const { version } = (await world.author.get(`/v1/templates/${choice.template}`)).body;
    await world.publish(choice.template, 1 + (choice.pick % version), choice);
  },
  async runPublished(world, { template, isOdd }) {
    const { published_version } = (await world.author.get(`/v1/templates/${template}`)).body;
    const readiness = `/v1/templates/${template}/readiness?version=${published_version}`;
    await world.runAll(readiness, { template_version: published_version, staged: isOdd }, {});
  },
  promotePin: (world, choice) => promotePin(world, choice, pinFor(choice)),
  promotePrice: async (world, choice) => promotePin(world, choice, await repriced(world, choice)),
  /** One run tries two staged pins, and both are promoted on its report. */
  async promoteTwo(world, choice) {
    const paths = ["/v1/models/gpt", "/v1/models/gemini"];
    await world.admin.put(`${paths[0]}?stage=true`, pinFor(choice));
    await world.admin.put(`${paths[1]}?stage=true`, pinFor({ ...choice, upstream: "script-second", price: 5 }));
    const report_id = await world.runAll(`${paths[0]}/readiness`, { staged: true }, choice);
    for (const path of paths) await world.submit(world.admin, `${path}/promote`, { report_id }, choice);
  },
  async promotePolicy(world, choice) {
    const id = await world.newPolicy(choice);
    const report_id = await world.runAll(`/v1/routing_policies/${id}/readiness`, { routing_policy_id: id }, choice);
    await world.submit(world.admin, `/v1/routing_policies/${id}/promote`, { report_id }, choice);
  },
  async approveWaiting(world) {
    for (const approval of world.pending.splice(0).reverse()) await world.approve(approval);
  },
};

const EXCEPTIONS = {
  async overridePin(world, choice) {
    const path = `/v1/models/${choice.name}?override=Outage`;
    await world.waive(await (choice.isOdd ? world.admin.delete(path) : world.admin.put(path, pinFor(choice))), [
      choice.name,
    ]);
  },
  async overrideStaged(world, choice) {
    const path = `/v1/models/${choice.name}`;
    await world.admin.put(`${path}?stage=true`, pinFor(choice));
    await world.waive(await world.admin.post(`${path}/promote?override=Outage`), [choice.name]);
  },
  /** An outage from start to end. While it lasts, someone tests another model in a suite that nobody approves. */
  async outage(world, choice) {
    await EXCEPTIONS.overridePin(world, { ...choice, name: "gpt", isOdd: false });
    await DIRECT.splitSuite(world, choice);
    await TESTED.runPublished(world, { ...choice, isOdd: false });
  },
  async overridePolicy(world, choice) {
    const id = await world.newPolicy(choice);
    const { models } = (await world.admin.get(`/v1/routing_policies/${id}`)).body;
    await world.waive(await world.admin.patch(`${PROJECT}?override=Outage`, { routing_policy_id: id }), models);
  },
  /** Runs alone, since for a moment an admin has left the template without its real suite. */
  async recreateSuite({ admin, settings }, { template, listed }) {
    const [id, path] = [TEMPLATES[template], `/v1/evals/suites/${TEMPLATES[template]}`];
    if ((await admin.patch(path, { models: listed, routing_policy_id: null })).status !== 200) return;
    await admin.delete(path);
    await admin.create("/v1/evals/suites", { ...settings, id, template_id: template, models: listed });
  },
  /** Turns the rules off, makes a change, and turns them on again. */
  async whileOff(world, choice) {
    await world.admin.patch(PROJECT, { evals_required: false });
    world.isRequired = false;
    const steps = [
      DIRECT.repin,
      DIRECT.reprice,
      DIRECT.recreate,
      DIRECT.setPolicy,
      TESTED.promotePin,
      TESTED.publish,
      TESTED.approveWaiting,
    ];
    await steps[choice.pick % steps.length](world, choice);
    await world.admin.patch(PROJECT, { evals_required: true });
    world.isRequired = true;
  },
};

const STEPS = { ...DIRECT, ...TESTED, ...EXCEPTIONS };
const ordinary = [...Object.keys(DIRECT), ...Object.keys(TESTED), ...Object.keys(TESTED)];
const step = fc.record({
  kind: oneOf(...ordinary, ...Object.keys(EXCEPTIONS), "whileOff"),
  choice: choices,
  /** Another change, sent at the same time. */
  rival: fc.option(fc.record({ kind: oneOf(...Object.keys(DIRECT)), choice: choices }), { freq: 2, nil: undefined }),
});

/** Every provider is down, so a call goes through its whole route. Gives what each was sent, in order. */
async function tried({ author }, template_id, model, path) {
  const sent = [];
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (...request) => {
    const body = await new Request(...request).json();
    sent.push({
      version: /Version (\d+)/.exec(JSON.stringify(body.messages))?.[1] ?? "1",
      pin: identity(body.model, body),
    });
    return new Response("Down", { status: 503 });
  });
  const variables = { good: reply("yes"), bad: reply("no") };
  const { status } = await author
    .post(path, { ...CALLS[path], model, template_id, variables })
    .finally(() => spy.mockRestore());
  expect(sent.length > 0 ? [502] : [400, 404, 412]).toContain(status);
  return sent;
}

/** Checks the rule, and gives what serves each name of each template that is under it. */
async function inspect(world, path) {
  const routes = {};
  for (const id of Object.keys(TEMPLATES)) {
    const { serving } = (await world.admin.get(`/v1/templates/${id}`)).body;
    if (serving.status === "untested") {
      expect(world.publishedWhileOff[id]).toBe(true);
      world.seen.add("untested");
      continue;
    }
    for (const model of [...NAMES, "auto"]) {
      const sent = await tried(world, id, model, path);
      expect(serving.models.includes(model), `${id} says whether ${model} serves`).toBe(sent.length > 0);
      world.seen.add(["refused", "served"][sent.length] ?? "fell back");
      if (sent.length > 0) routes[`${id} ${model}`] = sent;
      for (const { version, pin } of sent.filter(({ pin }) => !world.waived[id].has(pin)))
        expect(world.agreed, `${pin} serves ${id} as ${model}, unapproved`).toContain(`${id} ${version} ${pin}`);
      for (const { version, pin } of sent.filter(({ version, pin }) => !world.tested.has(`${id} ${version} ${pin}`))) {
        const excuse = { isFlagged: serving.status === "overridden", wasWaived: world.waived[id].has(pin) };
        expect(excuse, `${pin} serves version ${version} of ${id} as ${model}, untested`).toEqual({
          isFlagged: true,
          wasWaived: true,
        });
        world.seen.add("waived");
      }
    }
  }
  return routes;
}

async function newWorld(seen, [first, second]) {
  const setup = await controlledProject();
  const world = new World(setup, seen);
  const { admin, author, settings } = setup;
  await admin.pin("spare", "script-spare");
  await admin.patch("/v1/evals/suites/evs_s", { models: first });
  await author.create("/v1/templates", { id: "tpl_u", name: "Second", ...prompt(1) });
  await author.create("/v1/evals/suites", { ...settings, id: "evs_u", template_id: "tpl_u", models: second });
  await author.create("/v1/templates/tpl_t/versions", prompt(2));
  await world.publish("tpl_t", 2, {});
  await world.publish("tpl_u", 1, {});
  return world;
}

it("lets nothing untested or unapproved serve a published template, whatever is called, short of an override", async () => {
  const seen = new Set();
  const suiteModels = fc.tuple(oneOf(["auto"], ["auto", "gemini"], ["auto", ...NAMES]), someOf([...NAMES, "auto"]));
  const sequence = fc.array(step, { minLength: 25, maxLength: 25 });
  const property = fc.asyncProperty(suiteModels, sequence, async (models, steps) => {
    const world = await newWorld(seen, models);
    let before = await inspect(world, PATHS[0]);
    for (const { kind, choice, rival } of steps) {
      world.wasDual = (await world.admin.get(PROJECT)).body.dual_control;
      const racing = rival && !(kind in EXCEPTIONS) ? [STEPS[rival.kind](world, rival.choice)] : [];
      await Promise.all([STEPS[kind](world, choice), ...racing]);
      const after = await inspect(world, choice.path);
      for (const [call, sent] of kind in DIRECT ? Object.entries(before) : [])
        expect(after[call], `${call} after ${kind}`).toEqual(expect.arrayContaining(sent));
      before = after;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
  // A walk that never got anywhere would prove nothing.
  const reached = [
    "assay.model",
    "assay.routing_policy",
    "assay.template",
    "fell back",
    "refused",
    "served",
    "untested",
    "waived",
  ];
  expect([...seen].sort()).toEqual(reached);
}, 600_000);
