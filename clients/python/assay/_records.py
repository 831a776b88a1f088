"""Replies and errors. The classes annotate the fields in common use, and every other field is there too."""

import json
from typing import Any, Literal

_GATE_FIELDS = {"pass", "decision", "checks"}


class Record(dict[str, Any]):
    """A JSON object, whose fields are also attributes: `run.id` is `run["id"]`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no field {name!r}. The fields are: {', '.join(self)}.") from None

    def __bool__(self) -> bool:
        # Going by shape covers a gate inside evidence, and one fetched by its path.
        if self.keys() >= _GATE_FIELDS:
            return self["pass"] is True
        if self.get("object") == "assay.eval.report":
            return self.get("passed") is True
        return len(self) > 0


def parse_record(text: bytes) -> Record:
    """Raises `ValueError` for anything but a JSON object."""
    value = json.loads(text, object_hook=Record)
    if not isinstance(value, Record):
        raise ValueError("Not a JSON object.")
    return value


class Gate(Record):
    """A decision, which is true only for a pass."""

    decision: Literal["pass", "fail", "underpowered", "refused", "pending"]
    reason: str
    checks: list[Record]

    @property
    def passed(self) -> bool:
        """The field `pass`, which is a keyword in Python."""
        return self.get("pass") is True

    def __bool__(self) -> bool:
        return self.passed


class Run(Record):
    id: str
    status: Literal["RUNNING", "DONE", "ERROR", "CANCELLED"]
    progress: Record
    error: Record | None
    warnings: list[Record]
    results: Record | None


class Dataset(Record):
    id: str
    name: str
    case_count: int
    digest: str


class Criterion(Record):
    id: str
    trust: Literal["unmeasured", "under_measured", "no_signal", "trusted", "stale"]
    calibrating: bool
    calibration: Record | None
    calibration_error: Record | None


class Suite(Record):
    id: str
    name: str
    models: list[str]
    metrics: list[str]


class SuiteRun(Record):
    id: str
    status: Literal["running", "completed", "failed", "cancelled"]
    suite_id: str
    staged: list[str]
    progress: Record
    error: Record | None
    passed: bool | None
    scores: dict[str, dict[str, float | None]] | None


class Report(Record):
    """A suite's report, which is true only if it passed."""

    id: str
    run_id: str
    passed: bool
    checks: list[Record]
    sample_failures: list[Record]


class Monitor(Record):
    id: str
    name: str
    state: Literal["ok", "unknown", "alerting", "broken"]
    reason: str
    running_run_id: str | None
    waiting_logs: int | None
    webhook_secret: str | None


class AssayError(Exception):
    """The base of the client's errors."""

    __module__ = "assay"


class AssayConnectionError(AssayError):
    """No answer came from Assay: it is down, it timed out, or something else answered at its address."""

    __module__ = "assay"


class WaitTimeoutError(AssayError):
    """A wait reached its `timeout`. The work goes on."""

    __module__ = "assay"


class ApplicationDownError(AssayError):
    """A function given to `evaluate` failed on case after case, so no run was started."""

    __module__ = "assay"


class GateError(AssayError, AssertionError):
    """A gate did not pass. The message gives its reason and the failing cases."""

    __module__ = "assay"


class ApiError(AssayError):
    """Assay refused the request. The message names the cause and the remedy."""

    __module__ = "assay"

    def __init__(self, status: int, fault: Record) -> None:
        # Both go into `args`, so that the error can be pickled back from a worker process.
        super().__init__(status, fault)
        self.status = status
        self.message: str = fault["message"]
        self.code: str = fault["code"]
        self.param: str | None = fault["param"]
        self.request_id: str = fault["request_id"]
        self.details: list[Record] = fault.get("details", [])

    def __str__(self) -> str:
        return self.message
