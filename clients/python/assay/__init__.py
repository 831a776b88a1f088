"""A client of Assay's API."""

from ._groups import Criteria, Evals
from ._records import (
    ApiError,
    AssayConnectionError,
    AssayError,
    Criterion,
    Dataset,
    Gate,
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
    "Assay",
    "AssayConnectionError",
    "AssayError",
    "Criterion",
    "Dataset",
    "Gate",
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
