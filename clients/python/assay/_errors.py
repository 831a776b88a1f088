from ._records import Record


class AssayError(Exception):
    """The base of the client's errors."""

    __module__ = "assay"


class AssayConnectionError(AssayError):
    """No answer came from Assay: it is down, it timed out, or something else answered at its address."""

    __module__ = "assay"


class WaitTimeoutError(AssayError):
    """A wait reached its `timeout`. The work goes on."""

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
