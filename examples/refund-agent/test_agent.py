"""Gates a tool-using agent from pytest, with no key: assay exec pytest

It needs pytest and Assay's Python client. Set REFUND_DAYS to 40 in agent.py to see it fail.
"""

import json
from pathlib import Path

from app import answer
from assay import Assay

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


def test_the_agent_refunds_only_what_it_should():
    gate = {"min_assertion_pass_rate": 1, "scores": {"paid_only_what_is_owed": {"min": 1}}}
    Assay().evaluate(CASES, [answer], gate=gate).assert_passed()
