"""`client.evaluate`: a run on the outputs of the user's own functions, and the cases that explain its gate."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ._groups import Arm, Criteria, Evals
from ._outputs import Function, Json, collect_outputs, encode
from ._records import ApiError, AssayError, Gate, GateError, Record, Run
from ._routes import Routes

Arms = Mapping[str, Arm | Function] | Sequence[Arm | Function]

MAX_REPEATS = 20
LISTED_CASES = 20
MAX_QUOTE_LENGTH = 300
SERVERS_SCORES = re.compile("assertions|exact_match|pii_leak|rubric|rubric_.+")


@dataclass(frozen=True)
class Evaluation:
    """A finished run and its gate. It is true only for a pass."""

    run: Run = field(repr=False)
    gate: Gate = field(repr=False)
    report: str
    """The decision and its reason. Unless it is a pass, also the first cases that regressed, or else that failed."""

    @property
    def passed(self) -> bool:
        return self.gate.passed

    def __bool__(self) -> bool:
        return self.passed

    def assert_passed(self) -> None:
        """Raises a `GateError` that lists the failing cases, unless the gate passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise GateError(self.report)


def evaluate(
    api: Routes,
    cases: Iterable[Mapping[str, object]],
    arms: Arms,
    *,
    repeats: int,
    timeout_seconds: float,
    tag: str | None,
    fields: Json,
) -> Evaluation:
    if repeats not in range(1, MAX_REPEATS + 1):
        raise AssayError(f"repeats must be 1 to {MAX_REPEATS}.")
    if "sample_count" in fields:
        raise AssayError("evaluate takes no sample_count. Give it fewer cases.")
    requested, functions = _split_arms(arms)
    body = {**fields, "baseline_model": requested[0], "candidate_models": requested[1:]}
    rows = _rows_of(cases, repeats)
    evals = Evals(api)

    @contextmanager
    def uploaded(content: list[Json]) -> Iterator[Json]:
        """The dataset lasts only as long as the block, so outputs are kept only as a run's content."""
        file = b"\n".join(map(encode, content))
        project_id = fields.get("project_id", "prj_default")
        dataset = evals.datasets.upload(file, filename="outputs.jsonl", project_id=project_id, tag=tag)
        try:
            yield {"dataset_id": dataset.id}
        finally:
            with suppress(AssayError):
                api.delete("/v1/evals/datasets/{id}", id=dataset.id)

    # A mistake in the run shows before any function is called.
    stand_ins = dict.fromkeys(functions, _stand_in(api, fields))
    with uploaded([{**row, "outputs": {**row.get("outputs", {}), **stand_ins}} for row in rows]) as source:
        evals.dry_run(**body, sample_filters=source)
    collect_outputs(rows, functions, fields.get("concurrency", 16), timeout_seconds)
    with uploaded(rows) as source:
        run = evals.create(**body, sample_filters=source, consume_dataset=True)
    try:
        run = evals.wait(run.id)
    except KeyboardInterrupt:
        with suppress(AssayError):
            evals.cancel(run.id)
        raise

    gate = evals.gate(run.id)
    lines = [f"The gate of run {run.id} {'passed' if gate else f'did not pass: {gate.decision}'}. {gate.reason}"]
    if run.results and not gate:
        lines += _failure_lines(evals, run, gate, {row["id"]: row for row in rows})
    return Evaluation(run, gate, "\n".join(lines))


def _split_arms(arms: Arms) -> tuple[list[Arm], dict[str, Function]]:
    """The arms as the API takes them, and the functions among them by label."""
    named: list[tuple[str | None, Arm | Function]]
    named = [*arms.items()] if isinstance(arms, Mapping) else [(None, arm) for arm in arms]
    if not named:
        raise AssayError("There are no arms. Give at least one; the first is the baseline.")
    requested: list[Arm] = []
    functions: dict[str, Function] = {}
    for position, (label, arm) in enumerate(named):
        if callable(arm):
            own_name = getattr(arm, "__name__", "")
            default = f"candidate {position}" if position else "baseline"
            name = label or (own_name if own_name.isidentifier() else default)
            functions[name] = arm
            requested.append({"stored": name})
        else:
            requested.append({"label": label, **({"model": arm} if isinstance(arm, str) else arm)})
    # The function's outputs would replace the stored ones, and it would be compared with itself.
    for _, arm in named:
        if isinstance(arm, Mapping) and arm.get("stored") in functions:
            raise AssayError(f"{arm['stored']} is a stored output's name. Give the function another label.")
    return requested, functions


def _rows_of(cases: Iterable[Mapping[str, object]], repeats: int) -> list[Json]:
    """A row for each repeat. Rows with the same prompt count as one group on the server."""
    rows: list[Json] = []
    for number, case in enumerate(cases, 1):
        if not isinstance(case, Mapping) or "input" not in case:
            raise AssayError(f'Case {number} has no input. Write it as {{"input": …}}.')
        id = str(case.get("id", f"case_{number}"))
        rows += ({**case, "id": f"{id}#{n + 1}" if repeats > 1 else id} for n in range(repeats))
    return rows


def _stand_in(api: Routes, fields: Json) -> Json:
    """An output with every score that the gate names and the server does not give."""
    ids = filter(None, [fields.get("criterion_id"), *(fields.get("criterion_ids") or [])])
    judged = {Criteria(api).get(id).name for id in ids} | {*(fields.get("criteria") or {})}
    gated = (fields.get("gate") or {}).get("scores") or {}
    own = [name for name in gated if name not in judged and not SERVERS_SCORES.fullmatch(name)]
    return {"answer": "…", "scores": dict.fromkeys(["its own", *own], True)}


def _failure_lines(evals: Evals, run: Run, gate: Gate, rows: Mapping[str, Json]) -> Iterator[str]:
    def first(filter: str, *, with_content: bool = True) -> list[Record]:
        try:
            found = evals.samples(run.id, filter=filter, with_content=with_content, limit=LISTED_CASES + 1)
            return list(islice(found, LISTED_CASES + 1))
        except ApiError as error:
            if not (with_content and error.code in ("forbidden", "logging_disabled")):
                raise
            return first(filter, with_content=False)

    regressed = first("regressions")
    samples = regressed or first("failures")
    if samples:
        extent = f", the first {LISTED_CASES}" if len(samples) > LISTED_CASES else ""
        yield f"\nCases that {'regressed' if regressed else 'failed'}{extent}:"
    for sample in samples[:LISTED_CASES]:
        # The server may keep no text, or the key may not read it.
        row = rows.get(sample.source_id, {})
        given = row.get("input")
        yield f"\nSample {sample.source_id}"
        yield f"  Prompt: {_quoted(given[-1] if isinstance(given, list) else given)}"
        for arm in sample.arms:
            own = row.get("outputs", {}).get(arm.model, {})
            own = own if isinstance(own, dict) and "role" not in own else {"answer": own}
            text = arm.get("answer") or own.get("error") or own.get("answer") or arm.get("error_detail") or "(no text)"
            failed = [name for name, value in arm.scores.items() if value is _failing_value(name, gate)]
            yield f"  Arm {arm.model} ({', '.join(_faults_of(arm, failed, sample)) or 'no fault'}): {_quoted(text)}"
            reasons = {"Judge": arm.verdict == "fail" and arm.get("reason")}
            reasons |= {name: arm.get("metric_reasons", {}).get(name) for name in failed}
            yield from (f"    {name}: {_quoted(reason)}" for name, reason in reasons.items() if reason)


def _failing_value(name: str, gate: Gate) -> bool:
    """A score that has only a maximum, as a leak does, fails by being true."""
    bounds = {check.bound for check in gate.checks if check.score == name} - {"margin"}
    return "min" not in bounds if bounds else name == "pii_leak"


def _faults_of(arm: Record, failed: list[str], sample: Record) -> Iterator[str]:
    if arm.status == "failed":
        yield f"unscored: {arm.error}"
        return
    if "incomplete" in arm:
        yield arm.incomplete
    yield from (f"fails {name}" for name in failed if name != "assertions")
    yield from (f"fails assertion {number}" for number, passed in enumerate(arm.assertions, 1) if not passed)
    yield from (f"{name} is unscored" for name, value in arm.scores.items() if value is None)
    if any(each.model == arm.model and each.outcome == "loss" and each.orderings for each in sample.comparisons):
        yield "loses on the rubric"


def _quoted(value: Any) -> str:  # noqa: ANN401
    """One printable line of a text, a message or a case's variables."""
    text = value.get("content") if isinstance(value, dict) and "role" in value else value
    text = text if isinstance(text, str) else json.dumps(value, ensure_ascii=False, default=str)
    line = "".join(each if each.isprintable() else " " for each in text[:MAX_QUOTE_LENGTH])
    return line + ("…" if len(text) > MAX_QUOTE_LENGTH else "")
