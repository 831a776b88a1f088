import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from ssl import SSLEOFError
from typing import TypeVar

from ._connections import Connections
from ._errors import ApiError, AssayConnectionError, AssayError
from ._files import Form
from ._records import parse_record
from ._urls import is_gate, request_target, server_address

T = TypeVar("T")
Body = Mapping[str, object] | Form | None
Headers = Mapping[str, str] | None

FIRST_RETRY_SECONDS = 0.2
LONGEST_RETRY_SECONDS = 10
PASSING_FAULTS = (500, 502, 503, 504)


class Transport:
    """Sends requests, repeats those that are safe to repeat, and turns every failure into an `AssayError`.

    It is built on `http.client`, which follows no redirect, so the key goes to one address only.
    """

    def __init__(self, url: str, api_key: str, timeout: float, max_retries: int) -> None:
        self._address = server_address(url)
        if not api_key:
            raise AssayError("There is no API key. Set ASSAY_API_KEY.")
        # http.client's own complaint about a header would quote the key.
        if not re.fullmatch(r"[!-~]+", api_key):
            raise AssayError("The API key holds a space or a character that no key has.")
        if not timeout > 0:
            raise AssayError("The timeout must be a number of seconds above 0.")
        self.url = self._address.geturl()
        self.timeout = timeout
        self.connections = Connections(self._address, timeout)
        self._authorization = f"Bearer {api_key}"
        self._max_retries = max_retries

    def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, object],
        read: Callable[[HTTPResponse], T],
        body: Body = None,
        headers: Headers = None,
    ) -> T:
        """`read` takes a successful response to its end, as part of the try. Its `ValueError` means "not Assay"."""
        target = self._address.path + request_target(path, params)
        payload, body_headers = _encode(body)
        given = {name.lower(): value for name, value in (headers or {}).items()}
        sent = {"user-agent": "assay-python", **given, **body_headers, "authorization": self._authorization}
        is_repeatable = method in ("GET", "PUT") or "idempotency-key" in sent
        retries = 0
        while True:
            pause = FIRST_RETRY_SECONDS * 2**retries
            try:
                with self.connections.lend() as connection:
                    # A server that refuses an upload may stop reading it. Its reply says why.
                    with suppress(BrokenPipeError, ConnectionResetError, SSLEOFError):
                        connection.request(method, target, payload, sent)
                    with connection.getresponse() as response:
                        with suppress(ValueError):
                            if _is_result(path, response):
                                return read(response)
                        error = self._refusal(response)
                    connection.close()
                # A 429 is sent before anything is done, so it is safe for every method.
                is_too_fast = response.status == HTTPStatus.TOO_MANY_REQUESTS
                may_retry = is_too_fast or (is_repeatable and response.status in PASSING_FAULTS)
                asked = response.getheader("retry-after", "")
                pause = float(asked) if asked.isdecimal() else pause
            except (OSError, HTTPException) as cause:
                error, may_retry = self._silence(cause), is_repeatable
            # Raised out here, it has no chain of socket errors to bury its one line.
            if not may_retry or retries >= self._max_retries:
                raise error
            time.sleep(min(pause, LONGEST_RETRY_SECONDS))
            retries += 1

    def _refusal(self, response: HTTPResponse) -> AssayError:
        with suppress(ValueError, KeyError, TypeError):
            return ApiError(response.status, parse_record(response.read())["error"])
        location = response.getheader("location")
        what = f"a redirect to {location!r}" if location else f"{response.status}, but not as Assay does"
        return AssayConnectionError(f"{self.url} answered with {what}. Check the address.")

    def _silence(self, cause: OSError | HTTPException) -> AssayError:
        why = (cause.strerror or cause) if isinstance(cause, OSError) else "the reply was cut short, or is not HTTP"
        remedy = "Check the address, and that the server is running."
        return AssayConnectionError(f"Assay did not answer at {self.url} ({why}). {remedy}")


def _encode(body: Body) -> tuple[bytes | Form | None, dict[str, str]]:
    if body is None:
        return None, {}
    if isinstance(body, Form):
        return body, body.headers
    return json.dumps(dict(body), allow_nan=False).encode(), {"content-type": "application/json"}


def _is_result(path: str, response: HTTPResponse) -> bool:
    # No route of the API answers with a page, but a proxy's sign-in form does, with a 200.
    if response.headers.get_content_type() == "text/html":
        return False
    is_success = HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES
    return is_success or (response.status == HTTPStatus.PRECONDITION_FAILED and is_gate(path))
