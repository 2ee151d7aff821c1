"""Asks a cloud through its own SDK: `cloud_clients.py MODEL CALL...`. Prints each answer."""

import json
import sys

MODEL, *CALLS = sys.argv[1:]
QUESTION = [{"role": "user", "content": "Name a colour"}]
INVOKE = json.dumps(
    {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 100, "messages": QUESTION}
)
CONVERSE = {
    "messages": [{"role": "user", "content": [{"text": "Name a colour"}]}],
    "inferenceConfig": {"maxTokens": 100},
}


def bedrock():
    import boto3

    return boto3.client("bedrock-runtime")


def invoke():
    reply = bedrock().invoke_model(modelId=MODEL, body=INVOKE)
    return json.load(reply["body"])["content"][0]["text"]


def invoke_stream():
    chunks = bedrock().invoke_model_with_response_stream(modelId=MODEL, body=INVOKE)[
        "body"
    ]
    events = [json.loads(chunk["chunk"]["bytes"]) for chunk in chunks]
    return "".join(event.get("delta", {}).get("text", "") for event in events)


def converse():
    return bedrock().converse(modelId=MODEL, **CONVERSE)["output"]["message"][
        "content"
    ][0]["text"]


def converse_stream():
    events = bedrock().converse_stream(modelId=MODEL, **CONVERSE)["stream"]
    deltas = [
        event["contentBlockDelta"] for event in events if "contentBlockDelta" in event
    ]
    return "".join(delta["delta"]["text"] for delta in deltas)


def azure_chat():
    from openai import AzureOpenAI

    chat = AzureOpenAI(api_version="2024-10-21").chat.completions
    return chat.create(model=MODEL, messages=QUESTION).choices[0].message.content


for call in CALLS:
    print(globals()[call](), flush=True)
