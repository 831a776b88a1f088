"""Usage: python traced.py SETUP CALLS.

An application that runs the file SETUP, and then makes the calls in the JSON list CALLS with OpenAI's client, in one trace.
"""

import contextlib
import json
import runpy
import sys

import openai
from opentelemetry import trace

setup, calls = sys.argv[1:]
runpy.run_path(setup)

with trace.get_tracer("application").start_as_current_span("conversation"):
    for call in json.loads(calls):
        client = openai.OpenAI(base_url=call["base_url"], api_key="none", max_retries=0)
        api = client.responses if "input" in call["body"] else client.chat.completions
        with contextlib.suppress(openai.RateLimitError):
            reply = api.create(**call["body"])
            if call["body"].get("stream"):
                list(reply)
