"""Sends requests with httpx, repeats those that are safe to repeat, and turns every failure into an `AssayError`."""

import json
import os
import re
import ssl
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import BinaryIO, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import httpx

from ._records import ApiError, AssayConnectionError, AssayError, parse_record

CONNECT_SECONDS = 10
# Many servers close a connection after 5 idle seconds, and a POST that meets the closing cannot be sent again.
POOL = httpx.Limits(max_connections=None, keepalive_expiry=4)
FIRST_RETRY_SECONDS = 0.2
LONGEST_RETRY_SECONDS = 10
PASSING_FAULTS = (500, 502, 503, 504)


class Form(NamedTuple):
    """A multipart body with one file, which is streamed."""

    fields: Mapping[str, str]
    filename: str
    file: BinaryIO


T = TypeVar("T")
Body = Mapping[str, object] | Form | None
Headers = Mapping[str, str] | None


class Transport:
    """Follows no redirect, so the key goes to one address only."""

    def __init__(self, url: str, api_key: str, timeout: float, max_retries: int) -> None:
        self.url = _server_address(url)
        if not api_key:
            raise AssayError("There is no API key. Set ASSAY_API_KEY.")
        # httpx's own complaint about a header would quote the key.
        if not re.fullmatch(r"[!-~]+", api_key):
            raise AssayError("The API key holds a space or a character that no key has.")
        if not timeout > 0:
            raise AssayError("The timeout must be a number of seconds above 0.")
        self.timeout = timeout
        self._authorization = f"Bearer {api_key}"
        self._max_retries = max_retries
        # The system's certificate authorities, where httpx would take only those that it ships.
        self._tls = ssl.create_default_context()
        self._open_pool()

    def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, object],
        read: Callable[[httpx.Response], T],
        body: Body = None,
        headers: Headers = None,
    ) -> T:
        """`read` takes a successful response to its end, as part of the try. Its `ValueError` means "not Assay"."""
        # A forked process shares its parent's sockets, and would read its parent's replies.
        if self._process != os.getpid():
            self._open_pool()
        request = self._request(method, self.url + _request_target(path, params), body, headers)
        is_repeatable = method in ("GET", "PUT") or "idempotency-key" in request.headers
        retries = 0
        while True:
            pause = FIRST_RETRY_SECONDS * 2**retries
            try:
                with closing(self._http.send(request, stream=True)) as response:
                    with suppress(ValueError):
                        if _is_result(path, response):
                            return read(response)
                    error = self._refusal(response)
                # A 429 is sent before anything is done, so it is safe for every method.
                is_too_fast = response.status_code == httpx.codes.TOO_MANY_REQUESTS
                may_retry = is_too_fast or (is_repeatable and response.status_code in PASSING_FAULTS)
                asked = response.headers.get("retry-after", "")
                pause = float(asked) if asked.isdecimal() else pause
            except httpx.RequestError as cause:
                error, may_retry = self._silence(cause), is_repeatable
            # Raised out here, it has no chain of socket errors to bury its one line.
            if not may_retry or retries >= self._max_retries:
                raise error
            time.sleep(min(pause, LONGEST_RETRY_SECONDS))
            retries += 1

    def close(self) -> None:
        """A closed httpx client takes no more requests, so another takes its place."""
        close_pool = self._close_pool
        self._open_pool()
        close_pool()

    def _open_pool(self) -> None:
        # A proxy cannot reach this machine's loopback, and would be shown the key.
        is_local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", httpx.URL(self.url).host) is not None
        timeout = httpx.Timeout(self.timeout, connect=min(CONNECT_SECONDS, self.timeout))
        try:
            self._http = httpx.Client(
                headers={"user-agent": "assay-python"},
                timeout=timeout,
                limits=POOL,
                verify=self._tls,
                trust_env=not is_local,
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            raise AssayError(
                "The proxy settings cannot be used. Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. "
                "A SOCKS proxy needs `pip install httpx[socks]`."
            ) from None
        self._process = os.getpid()
        self._close_pool = weakref.finalize(self, self._http.close)

    def _request(self, method: str, url: str, body: Body, given: Headers) -> httpx.Request:
        headers = httpx.Headers(given)
        headers["authorization"] = self._authorization
        if isinstance(body, Form):
            files = {"file": (body.filename, body.file)}
            return self._http.build_request(method, url, headers=headers, data=body.fields, files=files)
        if body is None:
            return self._http.build_request(method, url, headers=headers)
        # httpx would write JSON as UTF-8, which cannot hold a lone surrogate.
        headers["content-type"] = "application/json"
        return self._http.build_request(method, url, headers=headers, content=json.dumps(dict(body), allow_nan=False))

    def _refusal(self, response: httpx.Response) -> AssayError:
        with suppress(ValueError, KeyError, TypeError):
            return ApiError(response.status_code, parse_record(response.read())["error"])
        location = response.headers.get("location")
        what = f"a redirect to {location!r}" if location else f"{response.status_code}, but not as Assay does"
        return AssayConnectionError(f"{self.url} answered with {what}. Check the address.")

    def _silence(self, cause: httpx.RequestError) -> AssayError:
        is_garbled = isinstance(cause, httpx.ProtocolError)
        why = "the reply was cut short, or is not HTTP" if is_garbled else re.sub(r"^\[Errno -?\d+\] ", "", str(cause))
        remedy = "Check the address, and that the server is running."
        return AssayConnectionError(f"Assay did not answer at {self.url} ({why}). {remedy}")


def _is_result(path: str, response: httpx.Response) -> bool:
    # No route of the API answers with a page, but a proxy's sign-in form does, with a 200.
    if response.headers.get("content-type", "").lower().startswith("text/html"):
        return False
    return response.is_success or (response.status_code == httpx.codes.PRECONDITION_FAILED and _is_gate(path))


def _server_address(url: str) -> str:
    plain = re.sub(r"(/v1)?/*$", "", url.strip())
    with suppress(ValueError, httpx.InvalidURL):
        address = httpx.URL(plain)
        is_plain = re.fullmatch(r"[!-~]+", plain) and not re.search(r"[@?#]", plain)
        has_usable_port = address.port is None or 0 < address.port < 2**16
        if is_plain and address.scheme in ("http", "https") and address.host.encode("idna") and has_usable_port:
            return plain
    raise AssayError("The server's address (ASSAY_URL) must be like https://assay.example.com, with nothing else.")


def _is_gate(path: str) -> bool:
    return re.fullmatch(r"/v1/evals/[^/]+/gate", path) is not None


def _request_target(path: str, params: Mapping[str, object]) -> str:
    """Fills each `{name}` of the path from `params`, and makes a query of the rest."""
    if not re.fullmatch(r"(/[\w.:%{}-]+)+", path, re.ASCII):
        raise AssayError(f"{path!r} is not a path like '/v1/evals/{{id}}'. Give ids and the query as keywords.")
    rest = dict(params)

    def fill(placeholder: re.Match[str]) -> str:
        value = rest.pop(placeholder[1], None)
        # A server drops the dots, and the request would reach another route.
        if not isinstance(value, str | int) or value in ("", ".", ".."):
            raise AssayError(f"{value!r:.60} is not a valid {placeholder[1]} for {path}.")
        return quote(str(value), safe="")

    filled = re.sub(r"{(\w+)}", fill, path)
    if _is_gate(path) and (unset := [name for name, value in rest.items() if value is None]):
        raise AssayError(f"{unset[0]} is None, so the gate would not check it. Give a value, or leave it out.")
    query = urlencode({name: _query_text(value) for name, value in rest.items() if value is not None})
    return f"{filled}?{query}" if query else filled


def _query_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
