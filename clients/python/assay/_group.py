import math
import time
import uuid
from collections.abc import Callable, Mapping
from typing import TypeVar

from ._errors import WaitTimeoutError
from ._records import Record
from ._routes import Routes

State = TypeVar("State", bound=Record)
OnProgress = Callable[[State], object] | None

# The server holds each reply for this long, or until the work ends.
QUIET_HOLD_SECONDS = 30
WATCHED_HOLD_SECONDS = 0.25


class Group:
    """The methods of one kind of object, such as `client.evals.suites`."""

    def __init__(self, api: Routes) -> None:
        self._api = api

    def _start_once(self, path: str, body: Mapping[str, object], key: str | None, **params: object) -> Record:
        return self._api.post(path, body, headers={"idempotency-key": key or str(uuid.uuid4())}, **params)

    def _long_poll(
        self,
        ask: Callable[[float], State],
        is_busy: Callable[[State], bool],
        timeout: float | None,
        on_progress: OnProgress[State],
    ) -> State:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # A reply held for longer than the client's own timeout would look like a dead server.
        hold = min(WATCHED_HOLD_SECONDS if on_progress else QUIET_HOLD_SECONDS, self._api.timeout / 2)
        while True:
            state = ask(round(max(0, min(hold, deadline - time.monotonic())), 3))
            if on_progress:
                on_progress(state)
            if not is_busy(state):
                return state
            if time.monotonic() >= deadline:
                raise WaitTimeoutError(f"The work had not ended after {timeout} s, and goes on. Wait again, or cancel.")
