"""The methods under `client.evals`, `client.criteria` and `client.monitors`."""

import json
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Literal, TypeVar

from ._records import Criterion, Dataset, Gate, Monitor, Record, Report, Run, Suite, SuiteRun, WaitTimeoutError
from ._routes import FilePath, Routes, local_file
from ._transport import Form

Arm = str | Mapping[str, object]
State = TypeVar("State", bound=Record)
OnProgress = Callable[[State], object] | None

# The server holds each reply for this long, or until the work ends.
QUIET_HOLD_SECONDS = 30
WATCHED_HOLD_SECONDS = 0.25


class Group:
    """The methods of one kind of object, such as `client.evals.suites`."""

    def __init__(self, api: Routes) -> None:
        self._api = api

    def _start_once(self, path: str, body: Mapping[str, object], key: str | None, **params: object) -> Record:
        return self._api.post(path, body, headers={"idempotency-key": key or str(uuid.uuid4())}, **params)

    def _long_poll(
        self,
        ask: Callable[[float], State],
        is_busy: Callable[[State], bool],
        timeout: float | None,
        on_progress: OnProgress[State],
    ) -> State:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # A reply held for longer than the client's own timeout would look like a dead server.
        hold = min(WATCHED_HOLD_SECONDS if on_progress else QUIET_HOLD_SECONDS, self._api.timeout / 2)
        while True:
            state = ask(round(max(0, min(hold, deadline - time.monotonic())), 3))
            if on_progress:
                on_progress(state)
            if not is_busy(state):
                return state
            if time.monotonic() >= deadline:
                raise WaitTimeoutError(f"The work had not ended after {timeout} s, and goes on. Wait again, or cancel.")


class Evals(Group):
    def __init__(self, api: Routes) -> None:
        super().__init__(api)
        self.datasets = Datasets(api)
        self.suites = Suites(api)
        self.runs = SuiteRuns(api)
        self.reports = Reports(api)

    def create(self, *, baseline_model: Arm, idempotency_key: str | None = None, **fields: object) -> Run:
        """Starts a run from the fields of `POST /v1/evals`, and does not wait for it."""
        return Run(self._start_once("/v1/evals", {"baseline_model": baseline_model, **fields}, idempotency_key))

    def dry_run(self, *, baseline_model: Arm, **fields: object) -> Record:
        """Checks a run and estimates its size and cost. Nothing starts."""
        return self._api.post("/v1/evals", {"baseline_model": baseline_model, **fields, "dry_run": True})

    def get(self, id: str, *, wait: float | None = None) -> Run:
        return Run(self._api.get("/v1/evals/{id}", id=id, wait=wait))

    def list(self, **query: object) -> Iterator[Run]:
        return map(Run, self._api.list("/v1/evals", **query))

    def wait(self, id: str, *, timeout: float | None = None, on_progress: OnProgress[Run] = None) -> Run:
        """Returns when the run has ended in any way: look at its `status`."""
        return self._long_poll(
            lambda wait: self.get(id, wait=wait), lambda run: run.status == "RUNNING", timeout, on_progress
        )

    def cancel(self, id: str) -> Run:
        return Run(self._api.post("/v1/evals/{id}/cancel", id=id))

    def delete(self, id: str) -> Record:
        """Removes a run that has ended, with its reports and spot checks. It still counts as a try."""
        return self._api.delete("/v1/evals/{id}", id=id)

    def resume(self, id: str, **fields: object) -> Run:
        return Run(self._api.post("/v1/evals/{id}/resume", fields, id=id))

    def samples(self, id: str, **query: object) -> Iterator[Record]:
        return self._api.list("/v1/evals/{id}/samples", id=id, **query)

    def gate(
        self, id: str, *, timeout: float | None = None, on_progress: OnProgress[Gate] = None, **question: float | str
    ) -> Gate:
        """Waits for the run to end, and gives the decision. One that is no pass is a result too, and is false.

        `question` has thresholds to add to the run's own, such as `min_pass_rate`, and the one `model` to decide for.
        """
        return self._long_poll(
            lambda wait: Gate(self._api.get("/v1/evals/{id}/gate", id=id, wait=wait, **question)),
            lambda gate: gate.get("decision") == "pending",
            timeout,
            on_progress,
        )

    def gate_text(self, id: str, format: Literal["markdown", "junit"], **question: float | str) -> str:
        """The decision as it stands, for a pull request or a CI server."""
        return self._api.text("/v1/evals/{id}/gate", id=id, format=format, **question)

    def evidence(self, id: str, *, with_content: bool = False, extends: int | None = None) -> Record:
        """Holds the whole bundle in memory. `save_evidence` streams a large one."""
        return self._api.get("/v1/evals/{id}/evidence", id=id, with_content=with_content, extends=extends)

    def save_evidence(self, id: str, to: FilePath, *, with_content: bool = False, extends: int | None = None) -> Path:
        """Streams the bundle to a file as it was served. `assay verify` checks it."""
        return self._api.download("/v1/evals/{id}/evidence", to, id=id, with_content=with_content, extends=extends)


class Datasets(Group):
    def upload(
        self,
        file: FilePath | bytes,
        *,
        filename: str | None = None,
        id: str | None = None,
        name: str | None = None,
        project_id: str = "prj_default",
        tag: str | None = None,
        columns: Mapping[str, str | list[str] | bool | None] | None = None,
    ) -> Dataset:
        """Uploads JSONL, JSON, CSV or TSV from a path or from bytes. `columns` names the column of a case's field."""
        columns_json = None if columns is None else json.dumps(dict(columns))
        fields = {"id": id, "name": name, "project_id": project_id, "tag": tag, "columns": columns_json}
        given = {field: value for field, value in fields.items() if value is not None}
        source = Path("cases" if isinstance(file, bytes) else file)
        with local_file(source, "read"), BytesIO(file) if isinstance(file, bytes) else source.open("rb") as stream:
            return Dataset(self._api.post("/v1/evals/datasets", Form(given, filename or source.name, stream)))

    def get(self, id: str) -> Dataset:
        return Dataset(self._api.get("/v1/evals/datasets/{id}", id=id))

    def list(self, **query: object) -> Iterator[Dataset]:
        return map(Dataset, self._api.list("/v1/evals/datasets", **query))

    def cases(self, id: str) -> Iterator[Record]:
        return self._api.list("/v1/evals/datasets/{id}/cases", id=id)


class Suites(Group):
    def create(
        self, *, name: str, dataset_id: str, metrics: Sequence[str], models: Sequence[str], **fields: object
    ) -> Suite:
        body = {"name": name, "dataset_id": dataset_id, "metrics": metrics, "models": models, **fields}
        return Suite(self._api.post("/v1/evals/suites", body))

    def get(self, id: str) -> Suite:
        return Suite(self._api.get("/v1/evals/suites/{id}", id=id))

    def list(self, **query: object) -> Iterator[Suite]:
        return map(Suite, self._api.list("/v1/evals/suites", **query))


class SuiteRuns(Group):
    """A suite's run is an ordinary run too: its id works with `evals.gate`, `evals.samples` and `evals.evidence`."""

    def create(
        self,
        *,
        suite_id: str,
        models: Sequence[str] | None = None,
        idempotency_key: str | None = None,
        **fields: object,
    ) -> SuiteRun:
        """Starts a run of a suite, by default with the suite's models, and does not wait for it."""
        body = fields if models is None else {"models": models, **fields}
        return SuiteRun(self._start_once("/v1/evals/suites/{id}/runs", body, idempotency_key, id=suite_id))

    def get(self, id: str, *, wait: float | None = None) -> SuiteRun:
        return SuiteRun(self._api.get("/v1/evals/runs/{id}", id=id, wait=wait))

    def list(self, **query: object) -> Iterator[SuiteRun]:
        return map(SuiteRun, self._api.list("/v1/evals/runs", **query))

    def wait(self, id: str, *, timeout: float | None = None, on_progress: OnProgress[SuiteRun] = None) -> SuiteRun:
        """Returns when the run has ended in any way: look at its `status`."""
        return self._long_poll(
            lambda wait: self.get(id, wait=wait), lambda run: run.status == "running", timeout, on_progress
        )


class Reports(Group):
    def create(self, run_id: str) -> Report:
        """Makes the report of a suite's completed run."""
        return Report(self._api.post("/v1/evals/runs/{id}/report", id=run_id))

    def get(self, id: str, *, with_content: bool | None = None) -> Report:
        return Report(self._api.get("/v1/evals/reports/{id}", id=id, with_content=with_content))

    def save_pdf(self, id: str, to: FilePath, *, with_content: bool | None = None) -> Path:
        return self._api.download("/v1/evals/reports/{id}", to, id=id, format="pdf", with_content=with_content)


class Criteria(Group):
    def create(self, *, name: str, judge_prompt: str, judge_model: str, **fields: object) -> Criterion:
        body = {"name": name, "judge_prompt": judge_prompt, "judge_model": judge_model, **fields}
        return Criterion(self._api.post("/v1/criteria", body))

    def get(self, id: str, *, wait: float | None = None) -> Criterion:
        return Criterion(self._api.get("/v1/criteria/{id}", id=id, wait=wait))

    def label(self, id: str, labels: Iterable[Mapping[str, object]]) -> Record:
        """Adds up to 1,000 labels, each with a `request_id`, a `verdict` and perhaps a `critique`."""
        return self._api.post("/v1/criteria/{id}/labels", {"labels": list(labels)}, id=id)

    def calibrate(self, id: str, **fields: object) -> Criterion:
        """Starts a calibration on the labelled logs or on `dataset_id`, and does not wait for it."""
        return Criterion(self._api.post("/v1/criteria/{id}/calibrate", fields, id=id))

    def wait(self, id: str, *, timeout: float | None = None, on_progress: OnProgress[Criterion] = None) -> Criterion:
        """Returns when no calibration is running: look at `trust` and `calibration_error`."""
        return self._long_poll(lambda wait: self.get(id, wait=wait), lambda it: it.calibrating, timeout, on_progress)


class Monitors(Group):
    def create(self, *, name: str, every: str, run: Mapping[str, object], **fields: object) -> Monitor:
        """`run` has the fields of `POST /v1/evals` for a run over logs, with a `gate`."""
        return Monitor(self._start_once("/v1/monitors", {"name": name, "every": every, "run": run, **fields}, None))

    def get(self, id: str, *, wait: float | None = None) -> Monitor:
        return Monitor(self._api.get("/v1/monitors/{id}", id=id, wait=wait))

    def list(self, **query: object) -> Iterator[Monitor]:
        return map(Monitor, self._api.list("/v1/monitors", **query))

    def update(self, id: str, **changes: object) -> Monitor:
        return Monitor(self._api.patch("/v1/monitors/{id}", changes, id=id))

    def delete(self, id: str) -> Record:
        return self._api.delete("/v1/monitors/{id}", id=id)

    def check(self, id: str, *, timeout: float | None = None, on_progress: OnProgress[Monitor] = None) -> Monitor:
        """Ends the period now, and returns when its run has been decided: look at `state` and `waiting_logs`."""
        self._api.post("/v1/monitors/{id}/check", id=id)
        return self._long_poll(
            lambda wait: self.get(id, wait=wait), lambda it: it.running_run_id is not None, timeout, on_progress
        )

    def runs(self, id: str) -> Iterator[Record]:
        """Its periods, newest first."""
        return self._api.list("/v1/monitors/{id}/runs", id=id)
