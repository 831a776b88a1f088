"""Uploads and downloads, neither of which holds a file in memory."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from ._errors import AssayError

FilePath = str | os.PathLike[str]

CHUNK_BYTES = 256 * 1024


@contextmanager
def local_file(path: FilePath, verb: str) -> Iterator[None]:
    """Keeps a fault of the disk from being taken for one of the network, which is an `OSError` too."""
    try:
        yield
    except OSError as error:
        raise AssayError(f"{path} cannot be {verb} ({error.strerror or error}). Check the path.") from None


class Form:
    """A multipart body with one file. It can be sent more than once."""

    def __init__(self, fields: Mapping[str, str], filename: str, file: BinaryIO) -> None:
        boundary = uuid.uuid4().hex
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        # Last, because the server stores a large file as it arrives.
        head += f"{part}\"file\"; filename*=UTF-8''{quote(filename, safe='', errors='replace')}\r\n\r\n"
        self._head, self._file, self._tail = head.encode(), file, f"\r\n--{boundary}--\r\n".encode()
        self.headers = {
            "content-type": f"multipart/form-data; boundary={boundary}",
            "content-length": str(len(self._head) + file.seek(0, os.SEEK_END) + len(self._tail)),
        }

    def __iter__(self) -> Iterator[bytes]:
        yield self._head
        self._file.seek(0)
        while chunk := self._file.read(CHUNK_BYTES):
            yield chunk
        yield self._tail


def save(response: HTTPResponse, path: FilePath) -> Path:
    """Replaces the file only once the whole body has arrived."""
    target = Path(path).resolve()
    with local_file(path, "written"):
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.partial")
        file = draft.open("xb")
    try:
        with file:
            while chunk := response.read(CHUNK_BYTES):
                with local_file(path, "written"):
                    file.write(chunk)
                    file.flush()
        # Reading in pieces raises nothing when a body ends short of its Content-Length.
        if response.length:
            raise IncompleteRead(b"", response.length)
        with local_file(path, "written"):
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return Path(path)
