"""Calls the user's functions on cases, by the same rules as `src/client/outputs.ts`."""

import asyncio
import contextvars
import copy
import inspect
import json
import queue
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ._records import ApplicationDownError

Json = dict[str, Any]
Function = Callable[[Any], object]

# The server's limit on a case, which holds every arm's output, less room for their names.
MAX_ROW_BYTES = 1024 * 1024 - 4096
MAX_OUTPUT_DEPTH = 32
MAX_ERROR_LENGTH = 500
# A function that fails on this many cases in a row is taken for dead.
DEAD_AFTER = 20
ROLES = ("system", "developer", "user", "assistant", "tool")


def collect_outputs(rows: list[Json], functions: Mapping[str, Function], concurrency: int, seconds: float) -> None:
    """Puts each function's output into each row's `outputs`, under the function's label."""
    # Cases are often sorted by kind. In this order, a kind that always fails does not look like a dead function.
    order = [rows[at] for at in sorted(range(len(rows)), key=lambda at: at * 0.6180339887498949 % 1)]
    room = [(MAX_ROW_BYTES - len(encode(row))) / max(1, len(functions)) for row in order]
    unasked = {label: iter(range(len(order))) for label in functions}
    failed: set[tuple[str, int]] = set()
    # The earliest comes first.
    deadlines: dict[tuple[str, int], float] = {}
    finished: queue.SimpleQueue[tuple[tuple[str, int], Json]] = queue.SimpleQueue()
    loop = asyncio.new_event_loop()
    asked: queue.SimpleQueue[tuple[str, int] | None] = queue.SimpleQueue()
    callers: list[threading.Thread] = []

    def call_each() -> None:
        while key := asked.get():
            label, at = key
            # A fresh context, so that no case sees the variables that an earlier one set.
            output = contextvars.Context().run(_output_of, functions[label], order[at]["input"], room[at], loop)
            finished.put((key, output))

    def add_caller() -> None:
        # A thread cannot be stopped, so one that hangs must not keep the process alive.
        callers.append(threading.Thread(target=call_each, daemon=True))
        callers[-1].start()

    def ask_next(label: str) -> None:
        if (at := next(unasked[label], None)) is not None:
            deadlines[label, at] = time.monotonic() + seconds
            asked.put((label, at))

    threading.Thread(target=_serve, args=(loop,), daemon=True).start()
    try:
        for label in [*functions] * min(concurrency, len(order)):
            add_caller()
            ask_next(label)
        while deadlines:
            key, deadline = next(iter(deadlines.items()))
            try:
                key, output = finished.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                output = {"error": f"It gave no output within {seconds} seconds."}
                # It replaces the one that hangs.
                add_caller()
            if deadlines.pop(key, None) is None:
                continue
            label, at = key
            order[at]["outputs"] = {**order[at].get("outputs", {}), label: output}
            if "error" in output:
                failed.add(key)
                if (streak := _streak_around(failed, label, at)) >= min(DEAD_AFTER, len(order)):
                    extent = "every case" if streak == len(order) else f"{streak} cases in a row"
                    raise ApplicationDownError(f"{label} failed on {extent}. On {order[at]['id']}: {output['error']}")
            ask_next(label)
    finally:
        for _ in callers:
            asked.put(None)
        loop.call_soon_threadsafe(loop.stop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    """All async calls share one loop, because the clients that they use are bound to one."""
    loop.run_forever()
    hanging = asyncio.all_tasks(loop)
    for task in hanging:
        task.cancel()
    if hanging:
        loop.run_until_complete(asyncio.wait(hanging))
    loop.close()


def _streak_around(failed: set[tuple[str, int]], label: str, at: int) -> int:
    first = last = at
    while (label, first - 1) in failed:
        first -= 1
    while (label, last + 1) in failed:
        last += 1
    return last - first + 1


async def _awaited(pending: Awaitable[object]) -> object:
    try:
        return await pending
    except SystemExit as error:
        # It would stop the loop, and with it every other call.
        raise RuntimeError(f"It called sys.exit({error}).") from None


def _output_of(function: Function, given: object, room: float, loop: asyncio.AbstractEventLoop) -> Json:
    started = time.perf_counter()
    try:
        # A copy, because an agent may well add its turns to the list of messages.
        value = function(copy.deepcopy(given))
        if inspect.isawaitable(value):
            value = asyncio.run_coroutine_threadsafe(_awaited(value), loop).result()
    except BaseException as error:  # noqa: BLE001
        return {"error": f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH]}
    latency_ms = round(1000 * (time.perf_counter() - started))
    try:
        output = {"latency_ms": latency_ms, **to_output(json.loads(encode(value)))}
    except (TypeError, ValueError, RecursionError) as error:
        return {"error": f"The output has the wrong shape: {error}."[:MAX_ERROR_LENGTH]}
    if len(encode(output)) > room:
        return {"error": "The output is too large: a case and all its outputs may take 1 MB."}
    return output


def encode(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, default=_plain).encode(errors="replace")


def _plain(value: object) -> object:
    """The providers' SDKs give messages as Pydantic models."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} is not JSON")


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_up_to(value: object, most: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most


def _is_name(name: str) -> bool:
    """The server counts UTF-16 units, and takes a byte order mark for a space."""
    is_one_line = re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]+", name) is not None
    return is_one_line and name == name.strip().strip("\ufeff") and len(name.encode("utf-16-le", "replace")) <= 400


def _is_list_of(value: object, check: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(check, value))


def _has_texts(value: object, *, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()) -> bool:
    return (
        isinstance(value, dict)
        and all(_is_text(value.get(name)) for name in required)
        and all(isinstance(value.get(name), str | None) for name in optional)
    )


def _is_part(part: object) -> bool:
    return _has_texts(part, required=("type",), optional=("text",))


def _is_tool_call(call: Json) -> bool:
    return (
        _has_texts(call, optional=("id",))
        and call.get("type") in (None, "function")
        and _has_texts(call.get("function"), required=("name", "arguments"))
    )


def _is_message(message: Json, roles: tuple[str, ...] = ROLES) -> bool:
    if not _has_texts(message, optional=("tool_call_id",)) or message.get("role") not in roles:
        return False
    content, calls = message.get("content"), message.get("tool_calls")
    may_be_silent = message["role"] == "assistant" and ("content" in message or calls is not None)
    has_content = may_be_silent if content is None else _is_text(content) or _is_list_of(content, _is_part)
    return has_content and (calls is None or _is_list_of(calls, _is_tool_call))


def _is_shallow(value: object, depth: int = MAX_OUTPUT_DEPTH) -> bool:
    members = list(value.values()) if isinstance(value, dict) else value
    return not isinstance(members, list) or (depth > 0 and all(_is_shallow(each, depth - 1) for each in members))


FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "answer": ("text or an assistant message", lambda it: _is_text(it) or _is_message(it, ("assistant",))),
    "context": ("text or a list of texts", lambda it: _is_text(it) or _is_list_of(it, _is_text)),
    "steps": ("a list of messages in OpenAI's chat format", lambda it: _is_list_of(it, _is_message)),
    "scores": (
        "an object of true or false by name, and a name one unpadded line of up to 200 characters",
        lambda it: isinstance(it, dict) and all(_is_name(name) and isinstance(each, bool) for name, each in it.items()),
    ),
    "error": ("text", lambda it: _is_text(it) and it != ""),
    "latency_ms": ("a number from 0 to a billion", lambda it: _is_up_to(it, 1e9)),
    "cost_usd": ("a number from 0 to a million", lambda it: _is_up_to(it, 1e6)),
}


def to_output(value: object) -> Json:
    """Checks parsed JSON as the server will, because the server would refuse all the cases for one wrong output."""
    given = value if isinstance(value, dict) and "role" not in value else {"answer": value}
    output = {name: each for name, each in given.items() if each is not None}
    for name, each in output.items():
        if name not in FIELDS:
            raise ValueError(f"{json.dumps(name)} is none of {', '.join(FIELDS)}")
        shape, check = FIELDS[name]
        if not check(each):
            raise ValueError(f"{name} must be {shape}")
    if "answer" not in output and "error" not in output:
        raise ValueError("it has no answer")
    if not _is_shallow(output):
        raise ValueError(f"it nests over {MAX_OUTPUT_DEPTH} levels deep")
    return output
