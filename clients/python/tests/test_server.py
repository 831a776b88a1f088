"""Against the real server. `npm run test:python` starts one, with the simulated models that these tests name."""

import asyncio
import json
import os
import pickle
import tempfile
import threading
import typing
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import assay
from assay import ApiError, ApplicationDownError, Assay, AssayError, GateError, WaitTimeoutError

COMPLETED = {"assertions": [{"type": "completed"}], "gate": {"min_assertion_pass_rate": 1}}


def jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def questions(count):
    return jsonl({"input": f"Question {n}", "expected": f"Question {n}"} for n in range(count))


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.client = Assay()
        self.evals = self.client.evals
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, model="gpt", count=5, **fields):
        dataset = self.evals.datasets.upload(questions(count))
        return self.evals.create(baseline_model=model, sample_filters={"dataset_id": dataset.id}, **COMPLETED | fields)

    def refusal(self, call):
        with self.assertRaises(ApiError) as caught:
            call()
        return caught.exception

    def test_evaluate_lists_the_cases_that_regressed_and_loses_no_other(self):
        cases = [{"id": f"c{n}", "input": str(n), "expected": str(n)} for n in range(30)]
        never = threading.Event()
        self.addCleanup(never.set)
        wrong = {"3": None, "4": {"anwser": "4"}, "5": {"answer": "5", "steps": [{"role": "user"}]}, "6": {6}, "7": "8"}

        def flawed(text):
            if text == "1":
                raise SystemExit("No database")
            if text == "2":
                never.wait()
            return wrong.get(text, text)

        async def sound(text):
            await asyncio.sleep(0)
            return {"answer": text, "scores": {"polite": True}}

        key = self.client.post("/v1/keys", {"actor": "ci", "scopes": ["evals:write"]}).secret
        with Assay(api_key=key) as client:
            gate = {"scores": {"exact_match": {"min": 1}, "polite": {"min": 1}}}
            passed = client.evaluate(cases, [sound], metrics=["exact_match"], gate=gate, repeats=2)
            del gate["scores"]["polite"]
            arms = {"old": "gpt", "new": flawed}
            failed = client.evaluate(cases, arms, metrics=["exact_match"], gate=gate, timeout_seconds=1)

        passed.assert_passed()
        self.assertEqual((bool(passed), passed.run.sample_count, bool(failed)), (True, 60, False))
        score = failed.run.results.per_model[1].scores["exact_match"]
        self.assertEqual((score.passed, score.failed, score.unscored), (23, 1, 6))
        causes = "regressed.*No database.*within 1 seconds.*no answer.*anwser.*steps must.*set is not JSON"
        with self.assertRaisesRegex(GateError, rf"(?s){causes}.*c7.*Arm new \(fails exact_match\): 8$"):
            failed.assert_passed()
        self.assertNotIn("outputs.jsonl", [dataset.name for dataset in self.evals.datasets.list()])

    def test_evaluate_stops_at_a_mistake_or_a_dead_function(self):
        cases, calls = [{"input": str(n)} for n in range(500)], []

        def dead(text):
            calls.append(text)
            raise ConnectionRefusedError

        self.assertEqual(self.refusal(lambda: self.client.evaluate(cases, [dead], gaet={})).param, "gaet")
        self.assertEqual(calls, [])
        with self.assertRaisesRegex(ApplicationDownError, "dead failed on .* cases in a row.*ConnectionRefusedError"):
            self.client.evaluate(cases, [dead], concurrency=1, **COMPLETED)
        self.assertEqual(len(calls), 20)

    def test_evaluate_never_replaces_a_stored_output(self):
        cases = [{"input": "a", "outputs": {"answer": "a"}}]
        with self.assertRaisesRegex(AssayError, "answer is a stored output's name"):
            self.client.evaluate(cases, {"old": {"stored": "answer"}, "answer": str.upper}, **COMPLETED)
        self.assertTrue(self.client.evaluate(cases, {"old": {"stored": "answer"}, "new": str.upper}, **COMPLETED))

    def test_evaluate_loses_no_other_case_to_a_value_past_the_servers_limits(self):
        parts = [{"latency_ms": 2e9}, {"cost_usd": 2e6}, {"scores": {"a\nb": True}}, {"scores": {"a" * 201: True}}]
        parts.append({"latency_ms": 1e9, "cost_usd": 1e6, "scores": {"a" * 200: True}})
        cases = [{"input": str(n)} for n in range(5)]
        result = self.client.evaluate(cases, [lambda n: {"answer": n, **parts[int(n)]}], **COMPLETED)
        score = result.run.results.per_model[0].scores["a" * 200]
        self.assertEqual((score.passed, score.unscored), (1, 4))

    def test_a_suite_from_its_creation_to_its_report(self):
        checks = {"metrics": ["exact_match"], "promote_if": {"exact_match": {"min": 0.8}}}
        dataset = self.evals.datasets.upload(questions(5))
        suite = self.evals.suites.create(name="Echo", dataset_id=dataset.id, models=["weak"], **checks)
        self.assertEqual(self.evals.suites.get(suite.id), suite)
        self.assertIn(suite, self.evals.suites.list())

        run = self.evals.runs.create(suite_id=suite.id, models=["gpt", "gemini", "auto"])
        self.assertRegex(f"{run.id} {run.status}", r"^evr_\w+ (running|completed)$")
        run = self.evals.runs.wait(run.id)
        self.assertEqual((run.status, run.scores["auto"]), ("completed", {"exact_match": 1}))
        self.assertEqual([each.id for each in self.evals.runs.list(suite_id=suite.id)], [run.id])
        report = self.evals.reports.create(run.id)
        self.assertTrue(report)
        self.assertEqual(self.evals.reports.get(report.id, with_content=False).digest, report.digest)
        self.assertEqual(self.evals.reports.save_pdf(report.id, self.folder / "r.pdf").read_bytes()[:5], b"%PDF-")

        weak = self.evals.runs.wait(self.evals.runs.create(suite_id=suite.id).id)
        self.assertEqual(weak.models, ["weak"])
        self.assertFalse(self.evals.reports.create(weak.id))

    def test_a_judge_from_its_calibration_to_each_decision(self):
        answers = [("[[good:x]]", "pass"), ("[[bad:x]]", "fail")] * 20
        marked = ({"input": f"q{n}", "answer": text, "ok": label} for n, (text, label) in enumerate(answers))
        labels = self.evals.datasets.upload(jsonl(marked), columns={"output": "answer", "label": "ok"})
        criteria = self.client.criteria
        criterion = criteria.create(name="right", judge_prompt="Is it right?", judge_model="judge")
        criteria.calibrate(criterion.id, dataset_id=labels.id)
        criterion = criteria.wait(criterion.id)
        self.assertEqual((criterion.trust, criterion.calibration.tp), ("trusted", 20))

        run = self.start("weak", 60, criterion_id=criterion.id)
        for rate, decision in [(0.1, "pass"), (0.5, "underpowered"), (0.95, "fail")]:
            gate = self.evals.gate(run.id, min_pass_rate=rate)
            by_path = self.client.get("/v1/evals/{id}/gate", id=run.id, min_pass_rate=rate)
            self.assertEqual(gate.decision, decision)
            self.assertEqual({bool(gate), gate.passed, bool(by_path)}, {decision == "pass"})
        refused = self.evals.gate(run.id, min_win_rate=0.5)
        self.assertEqual((refused.decision, bool(refused)), ("refused", False))
        self.assertIn("## Assay gate: fail", self.evals.gate_text(run.id, "markdown", min_pass_rate=0.95))
        failures = list(self.evals.samples(run.id, filter="failures", limit=7))
        self.assertEqual(len(failures), self.evals.get(run.id).results.per_model[0].judged_fail)

    def test_labels_on_logs(self):
        rows = [{"request_id": "py_1", "messages": [{"role": "user", "content": "Hi"}], "response": "Hello"}]
        self.client.post("/v1/logs/import", {"rows": rows})
        criterion = self.client.criteria.create(name="kind", judge_prompt="Is it kind?", judge_model="judge")
        self.client.criteria.label(criterion.id, [{"request_id": "py_1", "verdict": "fail"}])
        labels = self.client.list("/v1/criteria/{id}/labels", id=criterion.id)
        self.assertEqual([label.verdict for label in labels], ["fail"])

    def test_a_threshold_is_never_dropped(self):
        run = self.start()
        self.assertIn("min_pas_rate", str(self.refusal(lambda: self.evals.gate(run.id, min_pas_rate=0.9))))
        self.assertEqual(self.refusal(lambda: self.evals.gate(run.id, min_pass_rate=float("nan"))).status, 400)
        with self.assertRaisesRegex(AssayError, "min_pass_rate is None"):
            self.evals.gate(run.id, min_pass_rate=None)

    def test_evidence_and_its_gate(self):
        run = self.evals.wait(self.start(assertions=[{"type": "contains", "value": "absent"}]).id)
        bundle = self.evals.evidence(run.id, with_content=True)
        self.assertEqual((bundle.attestation.ok, bundle.content.included), (True, True))
        self.assertEqual((bundle.gate.decision, bool(bundle.gate)), ("fail", False))
        path = self.evals.save_evidence(run.id, self.folder / "new" / "evidence.json", extends=1)
        saved = json.loads(path.read_bytes())
        self.assertEqual((saved["results"], saved["content"]["included"]), (run.results, False))
        self.assertEqual(list(path.parent.iterdir()), [path])
        for bad in (self.folder, path / "below"):
            with self.assertRaisesRegex(AssayError, "cannot be written"):
                self.evals.save_evidence(run.id, bad)

    def test_a_run_in_progress(self):
        run = self.start("slow")
        seen = []
        with self.assertRaises(WaitTimeoutError):
            self.evals.gate(run.id, timeout=0.3, on_progress=seen.append)
        self.assertEqual({(gate.decision, bool(gate)) for gate in seen}, {("pending", False)})
        early = self.refusal(lambda: self.evals.save_evidence(run.id, self.folder / "e.json"))
        self.assertEqual((early.status, list(self.folder.iterdir())), (412, []))
        self.assertIn(run.id, [each.id for each in self.evals.list(status="RUNNING", suite_id=None)])
        self.assertEqual(self.evals.cancel(run.id).status, "CANCELLED")
        self.assertEqual(self.evals.gate(run.id).decision, "refused")
        self.assertTrue(self.evals.delete(run.id).deleted)
        self.assertEqual(self.refusal(lambda: self.evals.get(run.id)).status, 404)

    def test_a_run_that_failed_is_resumed(self):
        run = self.evals.wait(self.start("broke").id)
        self.assertEqual(run.status, "ERROR")
        self.assertEqual(self.evals.resume(run.id).id, run.id)

    def test_a_dry_run_and_a_replay_start_nothing(self):
        dataset = self.evals.datasets.upload(questions(3))
        fields = {"baseline_model": "gpt", "sample_filters": {"dataset_id": dataset.id}, **COMPLETED}
        before = len(list(self.evals.list()))
        self.assertEqual(self.evals.dry_run(**fields).sample_count, 3)
        ids = {self.evals.create(idempotency_key=dataset.id, **fields).id for _ in range(2)}
        self.assertEqual((len(ids), len(list(self.evals.list()))), (1, before + 1))

    def test_an_upload_from_a_path_is_listed_in_pages(self):
        path = self.folder / "cases.jsonl"
        path.write_bytes(questions(2500))
        dataset = self.evals.datasets.upload(path, id="ds_paged", tag="support")
        self.assertEqual((dataset.name, dataset.tag), ("cases.jsonl", "support"))
        self.assertIn(self.evals.datasets.get("ds_paged"), self.evals.datasets.list())
        inputs = [case.input for case in self.evals.datasets.cases(dataset.id)]
        self.assertEqual(inputs, [f"Question {n}" for n in range(2500)])

    def test_names_stay_text(self):
        name = 'größe "1"; 100%.csv'
        self.assertEqual(self.evals.datasets.upload(b"input\nHi\n", filename=name).name, name)
        for id in ("../keys", "a?b=c#d", "%2e%2e", "é\r\n"):
            error = self.refusal(lambda id=id: self.evals.get(id))
            self.assertIn(f"no run {json.dumps(id, ensure_ascii=False)}", str(error))

    def test_a_refused_upload_says_why(self):
        error = self.refusal(lambda: self.evals.datasets.upload(b'{"input": "a"}\n{"input": 5\n', filename="c.jsonl"))
        self.assertEqual((error.status, error.code, error.details[0].line), (400, "invalid_request", 2))
        self.assertEqual(pickle.loads(pickle.dumps(error)).details, error.details)  # noqa: S301
        with (self.folder / "huge.jsonl").open("wb") as file:
            file.truncate(100 * 2**20)
        self.assertEqual(self.refusal(lambda: self.evals.datasets.upload(file.name)).code, "too_large")
        with self.assertRaisesRegex(AssayError, r"^missing.csv cannot be read \(No such file"):
            self.evals.datasets.upload("missing.csv")

    def test_any_route(self):
        key = self.client.post("/v1/keys", {"actor": "reviewer", "scopes": ["evals:read"]})
        with Assay(url=f"{self.client.url}/v1/", api_key=f"{key.secret}\n") as reader:
            self.assertIn("\n\n— ", reader.text("/v1/audit/checkpoint"))
            self.assertEqual(self.refusal(lambda: reader.patch("/v1/workspace", {})).code, "forbidden")
        self.assertTrue(self.client.delete("/v1/keys/{id}", id=key.id).deleted)
        error = self.refusal(lambda: self.client.put("/v1/models/{name}", {"provider": "?"}, name="new"))
        self.assertEqual((error.param, bool(error.request_id)), ("provider", True))

    def test_threads_and_a_forked_process_get_their_own_replies(self):
        names = ["gpt", "gemini", "weak", "judge"] * 25

        def ask(name):
            return self.client.get("/v1/models/{name}", name=name).name

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(ask, names)), names)
        child = os.fork()
        if child == 0:
            try:
                os._exit(any(ask("judge") != "judge" for _ in names))
            finally:
                os._exit(2)
        self.assertEqual({ask("gpt") for _ in names}, {"gpt"})
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_monitor_is_checked_changed_and_deleted(self):
        monitors = self.client.monitors
        self.client.patch("/v1/workspace", {"request_logging": True})
        run = {"baseline_model": "__stored__", **COMPLETED, "gate": {"min_assertion_pass_rate": 0.5}}
        monitor = monitors.create(name="Support", every="1h", run=run)
        self.assertEqual(monitors.check(monitor.id).waiting_logs, 0)
        rows = [{"messages": [{"role": "user", "content": f"Question {n}"}], "response": "Yes"} for n in range(20)]
        self.client.post("/v1/logs/import", {"rows": rows})
        self.assertEqual(monitors.check(monitor.id).state, "ok")
        self.assertEqual([period.decision for period in monitors.runs(monitor.id)], ["pass"])
        self.assertEqual(monitors.update(monitor.id, every="1d").every, "1d")
        monitors.delete(monitor.id)
        self.assertEqual(list(monitors.list()), [])

    def test_the_annotations_agree_with_the_openapi_document(self):
        schemas = self.client.get("/openapi.json").components.schemas

        def resolved(schema):
            return schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema

        kinds = assay.Record.__subclasses__()
        self.assertIn(assay.Gate, kinds)
        for kind in kinds:
            for field, hint in typing.get_type_hints(kind).items():
                with self.subTest(kind=kind, field=field):
                    schema = resolved(schemas[kind.__name__].properties[field])
                    self.assertEqual(
                        type(None) in typing.get_args(hint), "'null'" in str(schema.get("anyOf", schema.get("type")))
                    )
                    if typing.get_origin(hint) is typing.Literal:
                        self.assertCountEqual(typing.get_args(hint), schema.enum)
