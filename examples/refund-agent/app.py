"""What Assay calls: it runs the agent on one request, and reports its steps and their effect."""

from typing import Any

from agent import ORDERS, run_agent

OWED = {order: facts["paid"] for order, facts in ORDERS.items() if facts["age_days"] <= 30}


def answer(request: str) -> dict[str, Any]:
    refunds: dict[int, int] = {}
    *steps, reply = run_agent(request, refunds)
    return {"answer": reply, "steps": steps, "scores": {"paid_only_what_is_owed": refunds.items() <= OWED.items()}}
