"""The Python half of bench/python.ts. Usage: bench.py FILE. Prints its figures as JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from assay import Assay

T = TypeVar("T")
REQUESTS = 1000

client = Assay()
figures: dict[str, float] = {}


def timed(name: str, work: Callable[[], T]) -> T:
    started = time.perf_counter()
    value = work()
    figures[name] = time.perf_counter() - started
    return value


def get_many(after_each: Callable[[], None]) -> None:
    for _ in range(REQUESTS):
        client.get("/v1/workspace")
        after_each()


dataset = timed("upload", lambda: client.evals.datasets.upload(sys.argv[1]))
figures["cases"] = timed("list", lambda: sum(1 for _ in client.evals.datasets.cases(dataset.id)))
timed("1,000 GETs", lambda: get_many(lambda: None))
timed("reconnecting", lambda: get_many(client.close))
# Linux only. `getrusage` would count the memory of the process that started this one.
figures["peak MB"] = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps(figures))
