"""A support agent with two tools, for an invented shop. The model that chooses its next step is simulated."""

import json
import re
from typing import Any

Message = dict[str, Any]

REFUND_DAYS = 30
ORDERS = {100 + n: {"age_days": 3 * n, "paid": 20 + n} for n in range(20)}


def simulated_model(messages: list[Message]) -> Message:
    number = re.search(r"\d+", messages[0]["content"])
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if not number:
        return say("Which order is it?")
    if not results:
        return call("find_order", order=int(number[0]))
    if results[0] is None:
        return say("I can't find that order.")
    if results[0]["age_days"] > REFUND_DAYS:
        return say(f"Sorry, we refund only within {REFUND_DAYS} days.")
    if len(results) == 1:
        return call("refund", order=int(number[0]), dollars=results[0]["paid"])
    return say(f"I have refunded {results[0]['paid']} dollars.")


def say(text: str) -> Message:
    return {"role": "assistant", "content": text}


def call(name: str, **arguments: int) -> Message:
    tool_call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


def run_agent(request: str, refunds: dict[int, int]) -> list[Message]:
    """Gives the agent's side of the conversation, and writes what it refunds into `refunds`."""
    tools = {
        "find_order": lambda order: ORDERS.get(order),
        "refund": lambda order, dollars: refunds.setdefault(order, dollars),
    }
    messages: list[Message] = [{"role": "user", "content": request}]
    while "tool_calls" in (reply := simulated_model(messages)):
        messages.append(reply)
        for each in reply["tool_calls"]:
            result = tools[each["function"]["name"]](**json.loads(each["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": each["id"], "content": json.dumps(result)})
    return [*messages[1:], reply]
