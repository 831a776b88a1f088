"""Serves a Python function to `assay run`. Usage: host.py TARGET FUNCTION CONCURRENCY. See ../functions.ts."""

import asyncio
import importlib
import importlib.util
import inspect
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

Inbox = queue.SimpleQueue[tuple[int, object]]

CHANNEL = 3
os.set_inheritable(CHANNEL, False)
replies = os.fdopen(os.dup(CHANNEL), "wb")
writing = threading.Lock()
loop = asyncio.new_event_loop()


def plain(value: object) -> object:
    """The providers' SDKs give messages as Pydantic models."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"The output has the wrong shape: {type(value).__name__} is not JSON.")


def send(**message: object) -> None:
    line = json.dumps(message, allow_nan=False, default=plain).encode() + b"\n"
    with writing:
        replies.write(line)
        replies.flush()


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def load(target: str, name: str) -> Callable[[object], object]:
    path = Path(target).resolve()
    is_file = target.endswith(".py")
    sys.path[:1] = [str(path.parent), str(Path.cwd())] if is_file else [str(Path.cwd())]
    sys.argv = [target]
    spec = importlib.util.spec_from_file_location(path.stem, path) if is_file else None
    if spec and spec.loader:
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(spec.name, module)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(target)
    function: Callable[[object], object] = getattr(module, name)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function


async def finish(call: int, pending: Awaitable[object], started: float) -> None:
    try:
        send(call=call, output=await pending, ms=1000 * (time.perf_counter() - started))
    except BaseException as error:  # noqa: BLE001
        send(call=call, error=describe(error))


def answer(function: Callable[[object], object], call: int, given: object) -> None:
    started = time.perf_counter()
    try:
        output = function(given)
        if inspect.isawaitable(output):
            asyncio.run_coroutine_threadsafe(finish(call, output, started), loop)
        else:
            send(call=call, output=output, ms=1000 * (time.perf_counter() - started))
    except BaseException as error:  # noqa: BLE001
        send(call=call, error=describe(error))


class Workers:
    """Threads that are used again. There is no limit, because one whose call hangs is lost for good."""

    def __init__(self, function: Callable[[object], object]) -> None:
        self._function = function
        self._idle: list[Inbox] = []

    def begin(self, call: int, given: object) -> None:
        inbox = self._idle.pop() if self._idle else self._new_worker()
        inbox.put((call, given))

    def _new_worker(self) -> Inbox:
        inbox: Inbox = queue.SimpleQueue()
        threading.Thread(target=self._work, args=(inbox,), daemon=True).start()
        return inbox

    def _work(self, inbox: Inbox) -> None:
        while True:
            answer(self._function, *inbox.get())
            self._idle.append(inbox)


async def acknowledge(call: int) -> None:
    send(ready=call)


def main(target: str, name: str, concurrency: str) -> None:
    try:
        function = load(target, name)
    except BaseException as error:  # noqa: BLE001
        send(call=0, error=describe(error))
        return
    # One call at a time runs on the thread that loaded the module, as code that is not thread-safe needs.
    workers = Workers(function) if concurrency != "1" and not inspect.iscoroutinefunction(function) else None
    send(call=0, threaded=workers is not None)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    for line in os.fdopen(CHANNEL, "rb"):
        request = json.loads(line)
        if "input" in request and workers:
            workers.begin(request["call"], request["input"])
            continue
        if "input" in request:
            answer(function, request["call"], request["input"])
        asyncio.run_coroutine_threadsafe(acknowledge(request["call"]), loop)


if __name__ == "__main__":
    main(*sys.argv[1:])
    # The application's own threads would keep the process alive.
    os._exit(0)
