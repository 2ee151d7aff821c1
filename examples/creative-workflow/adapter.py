#!/usr/bin/env python3
"""Improves a poster until a critic scores it 8.5, under a strict dollar cap. All work is simulated.

This adapter trusts nothing that it is told: it refuses a request with a key that it does not know,
recomputes `config_hash` and `candidate_id`, and compares the reservations with its own.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Each call's worst case and its real cost, in micro-dollars.
CALLS = {"builder": (400_000, 250_000), "render": (100_000, 50_000), "critic": (200_000, 150_000)}
# What the critic gives each attempt. `None` is a poster that does not render.
SCORES: dict[str, list[float | None]] = {
    "convergence": [7.8, 8.1, 8.6],
    "budget": [7.8, 8.1, 8.6],
    "regression": [8.1, 7.8, 8.6],
    "stale": [8.6],
    "technical": [None, 8.6],
    "cap": [7.21, 7.42, 7.63, 7.84],
}
HEADER = ("schema_version", "run_id", "iteration", "phase")
# Each hook's `phase`, and the keys that its request has besides the header and `config_hash`.
REQUESTS = {
    "reserve": ("exec", ()),
    "work": ("exec", ("reservations",)),
    "usage": ("exec", ("reservations",)),
    "check": ("check", ("candidate_id",)),
    "score": ("score", ("candidate_id",)),
}


def require(condition: bool, fault: str) -> None:
    if not condition:
        sys.exit(f"adapter.py: {fault}")


def distinct_keys(pairs: list[tuple[str, Any]]) -> Json:
    require(len(dict(pairs)) == len(pairs), "a key is repeated")
    return dict(pairs)


def load(path: str | Path) -> Json:
    text = Path(path).read_text(encoding="utf-8")
    return dict(json.loads(text, object_pairs_hook=distinct_keys))


def digest(value: Json) -> str:
    """The SHA-256 of compact JSON, with the characters escaped that Go escapes."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return hashlib.sha256(text.encode()).hexdigest()


def candidate_id() -> str:
    spec = load("workflow.json")["candidate"]
    root = Path(spec["root"])

    def within(path: Path, names: list[str]) -> bool:
        return any(path.is_relative_to(root / name) for name in names)

    files = [
        {
            "path": str(path.relative_to(root)),
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "size": path.stat().st_size,
            "mode": path.stat().st_mode & 0o777,
        }
        for path in sorted(root.rglob("*"), key=bytes)
        if path.is_file() and within(path, spec["include"]) and not within(path, spec["exclude"])
    ]
    return digest({"files": files})


def read_request(hook: str, path: str) -> Json:
    request, (phase, extra) = load(path), REQUESTS[hook]
    require(list(request) == [*HEADER, "config_hash", *extra], f"unexpected keys {list(request)}")
    require((request["schema_version"], request["phase"]) == (1, phase), "wrong version or phase")
    # workflow.json lists its keys in the order that they are hashed, and leaves no default out.
    require(request["config_hash"] == digest(load("workflow.json")), "config_hash differs")
    if "reservations" in extra:
        require(request["reservations"] == reservations(request), "the reservations differ")
    if "candidate_id" in extra:
        require(request["candidate_id"] == candidate_id(), "candidate_id differs")
    return request


def reservations(request: Json) -> list[Json]:
    prefix = f"{request['run_id']}/{request['iteration']:06}/exec"
    return [
        {"id": f"{prefix}/{phase}", "phase": phase, "max_microusd": worst, "max_tokens": 0}
        for phase, (worst, _) in CALLS.items()
    ]


def evidence(request: Json) -> Path:
    return Path("evidence", request["run_id"], f"{request['iteration']:06}")


def reserve(request: Json) -> Json:
    header = {key: request[key] for key in HEADER}
    return {**header, "enforced": True, "calls": reservations(request)}


def work(request: Json) -> None:
    scenario = Path("scenario").read_text() if Path("scenario").exists() else "convergence"
    attempt, scores = request["iteration"], SCORES[scenario]
    value = scores[min(attempt, len(scores)) - 1]
    folder = evidence(request)
    folder.mkdir(parents=True)

    (folder / "builder").touch()
    Path("poster/layers/cache").mkdir(parents=True, exist_ok=True)
    Path("poster/layout.json").write_text(json.dumps({"attempt": attempt, "valid": bool(value)}))
    Path(f"poster/layers/{attempt}.svg").write_text(f"<svg><text>Draft {attempt}</text></svg>\n")

    (folder / "render").touch()
    Path("poster/layers/cache/preview").write_text(f"attempt {attempt}\n")
    if value is None:
        return

    (folder / "critic").touch()
    (folder / "review.json").write_text(json.dumps({"of": candidate_id(), "value": value}))
    if scenario == "stale":
        Path("poster/layers/late.svg").write_text("<svg/>\n")


def usage(request: Json) -> Json:
    calls = []
    for reserved in request["reservations"]:
        phase = reserved["phase"]
        made = (evidence(request) / phase).exists()
        used = {"status": "actual", "microusd": CALLS[phase][1]} if made else {"status": "skipped"}
        calls.append({"id": reserved["id"], "phase": phase, **used})
    return {**{key: request[key] for key in HEADER}, "calls": calls}


def renders() -> bool:
    return bool(load("poster/layout.json")["valid"])


def check(_request: Json) -> None:
    require(renders(), "the poster does not render")


def score(request: Json) -> Json:
    header = {key: request[key] for key in (*HEADER[:3], "candidate_id")}
    if not renders():
        return {**header, "technical": False, "reviewed": False}
    review = load(evidence(request) / "review.json")
    require(review["of"] == request["candidate_id"], "the poster changed after it was reviewed")
    return {**header, "technical": True, "reviewed": True, "value": review["value"]}


def init(arguments: list[str]) -> None:
    """Makes a workdir for one scenario of scripts/creative-workflow-proof.sh."""
    parser = argparse.ArgumentParser(prog="adapter.py init")
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("--scenario", choices=SCORES, default="convergence")
    options = parser.parse_args(arguments)
    options.dir.mkdir(parents=True)
    for name in ("adapter.py", "workflow.json", "rubric.txt"):
        shutil.copy(Path(__file__).with_name(name), options.dir)
    (options.dir / "scenario").write_text(options.scenario)


def main(hook: str, *arguments: str) -> None:
    if hook == "init":
        return init(list(arguments))
    hooks = {"reserve": reserve, "work": work, "usage": usage, "check": check, "score": score}
    reply = hooks[hook](read_request(hook, arguments[-1]))
    if reply is not None:
        print(json.dumps(reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
