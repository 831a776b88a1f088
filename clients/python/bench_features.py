"""The Python half of bench/features.ts. Usage: bench_features.py CASES RUN EARLIER_RUN SINCE. Prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from assay import Assay

path, run, against, since = sys.argv[1:]
client = Assay()
cases = [{"input": row["input"], "expected": "yes"} for row in map(json.loads, Path(path).read_text().splitlines())]
arms = {"old": lambda _: "yes", "new": lambda _: "yes"}
gate = {"scores": {"exact_match": {"min": 0.5}}}

steps: dict[str, Callable[[], object]] = {
    "stored arms, from the cases to the gate": lambda: client.evaluate(cases, arms, metrics=["exact_match"], gate=gate),
    "diff": lambda: client.get("/v1/evals/{id}/diff", id=run, against=against),
    "CSV export": lambda: client.text("/v1/evals/{id}/samples", id=run, format="csv", with_content=True),
    "list the samples": lambda: sum(1 for _ in client.evals.samples(run)),
    "list a period's logs": lambda: sum(1 for _ in client.list("/v1/logs", since=since)),
}
seconds: dict[str, float] = {}
for name, step in steps.items():
    started = time.perf_counter()
    step()
    seconds[name] = time.perf_counter() - started
print(json.dumps(seconds))
