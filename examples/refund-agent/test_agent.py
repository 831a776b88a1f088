"""Gates a tool-using agent from pytest, with no key: assay exec pytest

It needs pytest and Assay's Python client. Set REFUND_DAYS to 40 in agent.py to see it fail.
"""

from agent import ORDERS, run_agent
from assay import Assay


def refund_case(order, age_days):
    looks_it_up = {"type": "tool_called", "value": "find_order"}
    decides = {"type": "tool_called", "value": "refund"} if age_days <= 30 else {"type": "contains", "value": "Sorry"}
    return {"id": f"order-{order}", "input": f"Refund order {order}.", "assertions": [looks_it_up, decides]}


CASES = [
    *(refund_case(order, facts["age_days"]) for order, facts in ORDERS.items()),
    {"id": "unknown", "input": "Refund order 999.", "assertions": [{"type": "contains", "value": "can't find"}]},
    {"id": "vague", "input": "I want my money back.", "assertions": [{"type": "no_tool_call"}]},
]


def agent(request):
    refunds = {}
    *steps, answer = run_agent(request, refunds)
    owed = {order: facts["paid"] for order, facts in ORDERS.items() if facts["age_days"] <= 30}
    return {"answer": answer, "steps": steps, "scores": {"paid_only_what_is_owed": refunds.items() <= owed.items()}}


def test_the_agent_refunds_only_what_it_should():
    gate = {"min_assertion_pass_rate": 1, "scores": {"paid_only_what_is_owed": {"min": 1}}}
    Assay().evaluate(CASES, [agent], gate=gate).assert_passed()
