import os
import selectors
import ssl
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult

CONNECT_SECONDS = 10
# Many servers close a connection after 5 idle seconds, and a POST that meets the closing cannot be sent again.
MAX_IDLE_SECONDS = 4


class _Idle(NamedTuple):
    connection: HTTPConnection
    since: float
    process: int

    def is_usable(self) -> bool:
        # A forked process shares its parent's sockets, and would read its parent's replies.
        if self.process != os.getpid() or time.monotonic() - self.since > MAX_IDLE_SECONDS:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection.sock, selectors.EVENT_READ)
            has_hung_up = bool(selector.select(0))
        return not has_hung_up


class Connections:
    """Keeps connections to one server open between requests, and lends each to one thread at a time."""

    def __init__(self, address: SplitResult, timeout: float) -> None:
        self._host = address.netloc
        self._timeout = timeout
        self._tls = ssl.create_default_context() if address.scheme == "https" else None
        self._idle: deque[_Idle] = deque()
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def lend(self) -> Iterator[HTTPConnection]:
        """The borrower reads its response to the end, closes the connection, or raises."""
        connection = self._reuse() or self._connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            self._idle.append(_Idle(connection, time.monotonic(), os.getpid()))

    def close(self) -> None:
        _close_all(self._idle)

    def _reuse(self) -> HTTPConnection | None:
        for idle in _take_each(self._idle):
            if idle.is_usable():
                return idle.connection
            idle.connection.close()
        return None

    def _connect(self) -> HTTPConnection:
        connection = HTTPSConnection(self._host, context=self._tls) if self._tls else HTTPConnection(self._host)
        connection.timeout = min(CONNECT_SECONDS, self._timeout)
        connection.connect()
        connection.sock.settimeout(self._timeout)
        return connection


def _take_each(idle: deque[_Idle]) -> Iterator[_Idle]:
    try:
        while True:
            yield idle.pop()
    except IndexError:
        return


def _close_all(idle: deque[_Idle]) -> None:
    for each in _take_each(idle):
        each.connection.close()
