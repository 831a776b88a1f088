"""Usage: python loops.py MODEL... The same loops as in loops.mjs, with the Python clients."""

import asyncio
import json
import sys
from functools import partial

import agents
import anthropic
import openai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

LIMIT = 321
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "description": "The weather in a city.", "parameters": SCHEMA}

cities = []
agents.set_tracing_disabled(True)
openai_client = openai.OpenAI()
anthropic_client = anthropic.Anthropic()


def get_weather(city: str) -> str:
    """The weather in a city."""
    cities.append(city)
    return "Sunny"


def user(content):
    return {"role": "user", "content": content}


# Each takes a model, whether to stream and a history, and gives the answer's text and the longer history.


async def openai_chat(model, stream, messages):
    tools = [{"type": "function", "function": FUNCTION}]
    while True:
        request = {"model": model, "messages": messages, "tools": tools, "max_tokens": LIMIT}
        if stream:
            with openai_client.chat.completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = openai_client.chat.completions.create(**request).choices[0].message
        messages.append(message)
        if not message.tool_calls:
            return message.content, messages
        for call in message.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def openai_responses(model, stream, items):
    tools = [{"type": "function", **FUNCTION}]
    while True:
        request = {"model": model, "input": items, "tools": tools, "max_output_tokens": LIMIT}
        if stream:
            with openai_client.responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = openai_client.responses.create(**request)
        items += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text, items
        for call in calls:
            result = get_weather(**json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


async def anthropic_sdk(model, stream, messages):
    tools = [{"name": "get_weather", "input_schema": SCHEMA}]
    while True:
        request = {"model": model, "messages": messages, "tools": tools, "max_tokens": LIMIT}
        if stream:
            with anthropic_client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = anthropic_client.messages.create(**request)
        messages.append({"role": "assistant", "content": message.content})
        if message.stop_reason != "tool_use":
            return "".join(block.text for block in message.content if block.type == "text"), messages
        calls = [block for block in message.content if block.type == "tool_use"]
        messages.append(
            user([{"type": "tool_result", "tool_use_id": c.id, "content": get_weather(**c.input)} for c in calls])
        )


async def anthropic_runner(model, stream, messages):
    tools = [anthropic.beta_tool(get_weather)]
    runner = anthropic_client.beta.messages.tool_runner(
        model=model, messages=list(messages), tools=tools, max_tokens=LIMIT, stream=stream
    )
    for step in runner:
        message = step.get_final_message() if stream else step
        messages.append({"role": "assistant", "content": message.content})
        if results := runner.generate_tool_call_response():
            messages.append(results)
    return "".join(block.text for block in message.content if block.type == "text"), messages


async def langchain_agent(chat, model, stream, messages):
    agent = create_agent(chat(model=model, streaming=stream, max_tokens=LIMIT), tools=[get_weather])
    history = agent.invoke({"messages": messages})["messages"]
    return history[-1].text, history


async def openai_agents(model, stream, items):
    settings = agents.ModelSettings(max_tokens=LIMIT)
    tools = [agents.function_tool(get_weather)]
    agent = agents.Agent(name="Forecaster", model=model, tools=tools, model_settings=settings)
    if stream:
        result = agents.Runner.run_streamed(agent, items)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, items)
    return result.final_output, result.to_input_list()


CLIENTS = {
    "openai chat": openai_chat,
    "openai responses": openai_responses,
    "anthropic": anthropic_sdk,
    "anthropic runner": anthropic_runner,
    "langchain openai": partial(langchain_agent, ChatOpenAI),
    "langchain responses": partial(langchain_agent, partial(ChatOpenAI, use_responses_api=True)),
    "langchain anthropic": partial(langchain_agent, ChatAnthropic),
    "agents": openai_agents,
}


async def main():
    for client, ask in CLIENTS.items():
        for model in sys.argv[1:]:
            for stream in (False, True):
                loop = f"Python, {client}, {model}, {'streamed' if stream else 'plain'}"
                cities.clear()
                try:
                    first, history = await ask(model, stream, [user(f"Weather? ({loop})")])
                    second, _ = await ask(model, stream, [*history, user("And tomorrow?")])
                    print(json.dumps({"loop": loop, "model": model, "cities": cities, "answers": [first, second]}))
                except Exception as error:
                    print(json.dumps({"loop": loop, "model": model, "error": repr(error)}))


asyncio.run(main())
