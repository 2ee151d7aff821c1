#!/usr/bin/env python3
"""A builder drafts and a critic reviews, each on the model that the policy assigns.

The provider is simulated. To use a real one, replace `ask` and `check`, and delete `init` and
everything that mentions SCENARIO.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PROVIDER = "offline"
MAX_TOKENS = 10
IDENTITY = ("provider", "model_id", "version", "reasoning_effort")
SCENARIO = Path("scenario").read_text() if Path("scenario").exists() else "normal"


def ask(model: str, effort: str, prompt: str) -> Json:
    """One model call. Like a real provider's reply, this one names the model that served it."""
    swapped = SCENARIO == "usage-drift" and prompt.startswith("Review")
    text = "" if SCENARIO == "technical" else f"{model} at {effort} effort: done\n"
    return {"model": "fixture-other" if swapped else model, "tokens": 5, "text": text}


def reserve(request: Json) -> None:
    """Declares the calls that `work` may make. Nothing is spent until modelgov agrees."""
    calls = []
    for role in request["model_selection"]["roles"]:
        name, model = role["role"], {key: role[key] for key in IDENTITY if key in role}
        if SCENARIO == "reserve-drift" and name == "critic":
            model["model_id"] = "fixture-other"
        call_id = f"{request['run_id']}/{request['iteration']:06}/exec/{name}"
        calls.append({"id": call_id, "phase": name, "model": model, "max_tokens": MAX_TOKENS})
    reply(request, calls)


def work(request: Json, *assigned: str) -> None:
    builder_model, builder_effort, critic_model, critic_effort = assigned
    draft = call(request, "builder", builder_model, builder_effort, "Draw a lighthouse")
    review = draft and call(request, "critic", critic_model, critic_effort, f"Review: {draft}")
    Path("review.txt").write_text(review)


def call(request: Json, role: str, model_id: str, effort: str, prompt: str) -> str:
    # Recorded at its worst case first, so that a crash in the middle cannot hide the call.
    model = {"provider": PROVIDER, "model_id": model_id, "reasoning_effort": effort}
    record(request, role, {"status": "unknown", "model": model, "tokens": MAX_TOKENS})
    answer = ask(model_id, effort, prompt)
    # Report what the reply says. Copying the request would make drift invisible.
    served = {**model, "model_id": answer["model"]}
    record(request, role, {"status": "unknown", "model": served, "tokens": answer["tokens"]})
    return str(answer["text"])


def usage(request: Json) -> None:
    """Accounts for every reserved call, from the records alone. It may be asked more than once."""
    calls = []
    for reserved in request["reservations"]:
        path = record_path(request, reserved["phase"])
        used = json.loads(path.read_text()) if path.exists() else {"status": "skipped"}
        calls.append({"id": reserved["id"], "phase": reserved["phase"], **used})
    reply(request, calls)


def check(_request: Json) -> None:
    """Exit 0 ends the run; any other code asks for another iteration."""
    sys.exit(0 if Path("review.txt").read_text() else 1)


def reply(request: Json, calls: list[Json]) -> None:
    header = {key: request[key] for key in ("schema_version", "run_id", "iteration", "phase")}
    print(json.dumps({**header, "calls": calls}))


def record_path(request: Json, role: str) -> Path:
    return Path("calls", request["run_id"], f"{request['iteration']:06}-{role}.json")


def record(request: Json, role: str, used: Json) -> None:
    path = record_path(request, role)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".draft").open("w") as draft:
        print(json.dumps(used), file=draft, flush=True)
        os.fsync(draft.fileno())
    os.replace(draft.name, path)


def init(arguments: list[str]) -> None:
    """Makes a workdir for one scenario of scripts/model-assignment-proof.sh."""
    parser = argparse.ArgumentParser(prog="adapter.py init")
    parser.add_argument("--dir", type=Path, required=True)
    scenarios = ["normal", "budget", "reserve-drift", "usage-drift", "technical"]
    parser.add_argument("--scenario", choices=scenarios, default="normal")
    options = parser.parse_args(arguments)
    workflow = json.loads(Path(__file__).with_name("workflow.json").read_text())
    if options.scenario == "budget":
        workflow["metering"]["max_calls"] = 1
    options.dir.mkdir(parents=True)
    shutil.copy(__file__, options.dir / "adapter.py")
    (options.dir / "workflow.json").write_text(json.dumps(workflow, indent=2))
    (options.dir / "scenario").write_text(options.scenario)


def main(hook: str, *arguments: str) -> None:
    if hook == "init":
        return init(list(arguments))
    # modelgov appends the request's path to every hook's arguments.
    request = json.loads(Path(arguments[-1]).read_text(encoding="utf-8"))
    if hook == "work":
        return work(request, *arguments[:-1])
    return {"reserve": reserve, "usage": usage, "check": check}[hook](request)


if __name__ == "__main__":
    main(*sys.argv[1:])
