from collections.abc import Iterator, Sequence
from pathlib import Path

from ._files import FilePath
from ._group import Group, OnProgress
from ._records import Report, Suite, SuiteRun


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
