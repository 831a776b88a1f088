"""Every route by its path, and the files that replies are saved to."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import httpx

from ._records import AssayError, Record, parse_record
from ._transport import Body, Headers, Transport

FilePath = str | os.PathLike[str]
Client = TypeVar("Client", bound="Routes")

MAX_PAGE_SIZE = 1000


class Routes:
    """Every route by its path in the reference: `get("/v1/evals/{id}", id=run_id, wait=5)`.

    Keywords fill the path's placeholders, and the rest are the query.
    """

    def __init__(
        self, *, url: str | None = None, api_key: str | None = None, timeout: float = 300, max_retries: int = 3
    ) -> None:
        if url is None:
            url = os.environ.get("ASSAY_URL") or "http://127.0.0.1:8787"
        if api_key is None:
            api_key = os.environ.get("ASSAY_API_KEY", "")
        self._transport = Transport(url, api_key.strip(), timeout, max_retries)

    @property
    def url(self) -> str:
        return self._transport.url

    @property
    def timeout(self) -> float:
        return self._transport.timeout

    def get(self, path: str, /, **params: object) -> Record:
        return self._transport.send("GET", path, params, _read_record)

    def post(self, path: str, /, body: Body = None, *, headers: Headers = None, **params: object) -> Record:
        return self._transport.send("POST", path, params, _read_record, body, headers)

    def put(self, path: str, /, body: Body, **params: object) -> Record:
        return self._transport.send("PUT", path, params, _read_record, body)

    def patch(self, path: str, /, body: Body, **params: object) -> Record:
        return self._transport.send("PATCH", path, params, _read_record, body)

    def delete(self, path: str, /, **params: object) -> Record:
        return self._transport.send("DELETE", path, params, _read_record)

    def list(self, path: str, /, **params: object) -> Iterator[Record]:
        """Every item of a list, fetched a page at a time."""
        params = {"limit": MAX_PAGE_SIZE, **params}
        while True:
            page = self.get(path, **params)
            yield from page.data
            if page.next_cursor is None:
                return
            params["cursor"] = page.next_cursor

    def text(self, path: str, /, **params: object) -> str:
        """A reply that is not JSON."""
        return self._transport.send("GET", path, params, lambda response: response.read().decode())

    def download(self, path: str, /, to: FilePath, **params: object) -> Path:
        """Streams a reply to the file `to`, which is replaced only by a whole one."""
        return self._transport.send("GET", path, params, lambda response: _save(response, to))

    def close(self) -> None:
        """Closes the connections. A later request opens another."""
        self._transport.close()

    def __enter__(self: Client) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_record(response: httpx.Response) -> Record:
    return parse_record(response.read())


def _save(response: httpx.Response, path: FilePath) -> Path:
    """Replaces the file only once the whole body has arrived."""
    target = Path(path).resolve()
    with local_file(path, "written"):
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.partial")
        file = draft.open("xb")
    try:
        with local_file(path, "written"):
            with file:
                file.writelines(response.iter_bytes())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return Path(path)


@contextmanager
def local_file(path: FilePath, verb: str) -> Iterator[None]:
    """Turns a fault of the disk into an `AssayError` that names the file."""
    try:
        yield
    except OSError as error:
        raise AssayError(f"{path} cannot be {verb} ({error.strerror or error}). Check the path.") from None
