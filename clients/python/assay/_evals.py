from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from ._datasets import Datasets
from ._files import FilePath
from ._group import Group, OnProgress
from ._records import Gate, Record, Run
from ._routes import Routes
from ._suites import Reports, SuiteRuns, Suites

Arm = str | Mapping[str, object]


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
