"""An adapter that calls an official SDK, Codex or plain HTTP, and reports the plan whatever was served."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

MESSAGES = [{"role": "user", "content": "go"}]


def with_anthropic(model, effort):
    import anthropic

    messages = anthropic.Anthropic().messages
    ask = {
        "model": model,
        "messages": MESSAGES,
        "max_tokens": 50,
        "output_config": {"effort": effort},
    }
    with messages.stream(**ask) as stream:
        yield from stream.text_stream
    yield messages.create(**ask).content[0].text


def with_openai(model, effort):
    import openai

    client = openai.OpenAI()
    ask = {"model": model, "input": "go", "reasoning": {"effort": effort}}
    for event in client.responses.create(**ask, stream=True):
        if event.type == "response.output_text.delta":
            yield event.delta
    yield client.responses.create(**ask).output_text
    yield from with_chat(model, effort)


def with_chat(model, effort):
    import openai

    client = openai.OpenAI()
    ask = {"model": model, "messages": MESSAGES, "reasoning_effort": effort}
    counted = {"include_usage": True}
    for chunk in client.chat.completions.create(**ask, stream=True, stream_options=counted):
        yield "".join(choice.delta.content or "" for choice in chunk.choices)
    yield client.chat.completions.create(**ask).choices[0].message.content


def with_codex(model, effort):
    """Its built-in provider, which prefers a WebSocket."""
    settings = {
        "model_provider": "openai",
        "openai_base_url": os.environ["OPENAI_BASE_URL"],
        "model_reasoning_effort": effort,
    }
    flags = [f"--config={key}={value}" for key, value in settings.items()]
    command = ["codex", "exec", "--json", "--skip-git-repo-check", "--model", model, *flags, "go"]
    environment = {**os.environ, "CODEX_API_KEY": "dummy"}
    done = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.stdout)
    yield done.stdout


def with_plain_http(model, _effort):
    """One request, to the path in API_PATH."""
    path = os.environ["API_PATH"]
    ask = {"model": model, "stream": os.environ["STREAMED"] == "true"}
    ask |= {"input": "go"} if path == "responses" else {"messages": MESSAGES, "max_tokens": 50}
    base = os.environ["ANTHROPIC_BASE_URL" if path == "messages" else "OPENAI_BASE_URL"]
    headers = {
        "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "content-type": "application/json",
    }
    with urlopen(Request(f"{base}/{path}", json.dumps(ask).encode(), headers)) as reply:
        yield from (line.decode() for line in reply)


CLIENTS = {
    "anthropic": with_anthropic,
    "openai": with_openai,
    "chat": with_chat,
    "codex": with_codex,
    "plain": with_plain_http,
}

hook, *assigned, path = sys.argv[1:]
request = json.loads(Path(path).read_text())
if hook == "work":
    client, model, effort = assigned
    with open("answers", "w") as answers:
        for text in CLIENTS[client](model, effort):
            print(text, end="", file=answers, flush=True)
else:
    [role] = request["model_selection"]["roles"]
    call = {
        "id": f"{request['run_id']}/{request['iteration']:06}/exec/builder",
        "phase": "builder",
        "model": {key: role[key] for key in ("provider", "model_id", "reasoning_effort")},
        **({"status": "unknown"} if hook == "usage" else {}),
    }
    header = {key: request[key] for key in ("schema_version", "run_id", "iteration", "phase")}
    print(json.dumps({**header, "calls": [call]}))
