"""A client of Assay's API."""

from collections.abc import Iterable, Mapping

from ._evaluate import Arms, Evaluation, evaluate
from ._groups import Criteria, Evals, Monitors
from ._records import (
    ApiError,
    ApplicationDownError,
    AssayConnectionError,
    AssayError,
    Criterion,
    Dataset,
    Gate,
    GateError,
    Monitor,
    Record,
    Report,
    Run,
    Suite,
    SuiteRun,
    WaitTimeoutError,
)
from ._routes import Routes

__all__ = [
    "ApiError",
    "ApplicationDownError",
    "Assay",
    "AssayConnectionError",
    "AssayError",
    "Criterion",
    "Dataset",
    "Evaluation",
    "Gate",
    "GateError",
    "Monitor",
    "Record",
    "Report",
    "Run",
    "Suite",
    "SuiteRun",
    "WaitTimeoutError",
]


class Assay(Routes):
    """A client that threads may share. By default it reads `ASSAY_URL` and `ASSAY_API_KEY`.

    `timeout` is how many seconds the server may be silent, and `max_retries` how often a request that is safe to
    repeat is sent again.
    """

    @property
    def evals(self) -> Evals:
        return Evals(self)

    @property
    def criteria(self) -> Criteria:
        return Criteria(self)

    @property
    def monitors(self) -> Monitors:
        return Monitors(self)

    def evaluate(
        self,
        cases: Iterable[Mapping[str, object]],
        arms: Arms,
        *,
        repeats: int = 1,
        timeout_seconds: float = 120,
        tag: str | None = None,
        **fields: object,
    ) -> Evaluation:
        """Calls each arm that is a function on every case's `input`, scores all arms, and waits for the gate.

        `arms` is a list, or a dict by label, whose first is the baseline. `fields` are those of `POST /v1/evals`.
        """
        return evaluate(self, cases, arms, repeats=repeats, timeout_seconds=timeout_seconds, tag=tag, fields=fields)
