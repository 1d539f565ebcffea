"""Lets a language model call a Python function, and answer with what that returns.

python tool_loop.py Qwen/Qwen3-0.6B "What day of the week is 14 March 2031?"
"""

import argparse
import calendar
import json

import flashmoon
from flashmoon.completions import CompletionMessage

WEEKDAY = {
    "name": "weekday",
    "description": "The day of the week of a date",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "year": {"type": "integer", "minimum": 1, "maximum": 9999},
            "month": {"type": "integer", "minimum": 1, "maximum": 12},
            "day": {"type": "integer", "minimum": 1, "maximum": 31},
        },
        "required": ["year", "month", "day"],
        "additionalProperties": False,
    },
}


def weekday(year: int, month: int, day: int) -> str:
    try:
        return calendar.day_name[calendar.weekday(year, month, day)]
    except ValueError as error:
        return str(error)


def answer(model: flashmoon.Model, question: str) -> None:
    tools = [{"type": "function", "function": WEEKDAY}]
    messages: list[CompletionMessage] = [{"role": "user", "content": question}]
    response = model.chat_completion(
        messages=messages,
        tools=tools,
        tool_choice="required",
        parallel_tool_calls=False,
        reasoning_effort="none",
    )
    message = response["choices"][0]["message"]
    messages.append(message)
    for call in message.get("tool_calls", []):
        arguments = json.loads(call["function"]["arguments"])
        result = weekday(**arguments)
        print(f"weekday({arguments}) is {result}")
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    for chunk in model.chat_completion(
        messages=messages,
        tools=tools,
        tool_choice="none",
        reasoning_effort="none",
        max_tokens=100,
        stream=True,
    ):
        print(chunk["choices"][0]["delta"].get("content", ""), end="", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("question")
    arguments = parser.parse_args()
    with flashmoon.load_model(arguments.model) as model:
        answer(model, arguments.question)


if __name__ == "__main__":
    main()
