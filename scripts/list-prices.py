#!/usr/bin/env python3
"""Writes src/vendors/prices.tsv from the data of the genai-prices crate.

With --check it writes nothing, and fails if the file differs. To take newer prices, raise VERSION
and IN_FORCE, and hold what the data lacks to its sources again: fast rates and bounds.
"""

import json
import re
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

VERSION = "0.2.1"
# The data also announces changes of price. The table has the prices in force on this day.
IN_FORCE = "2027-01-01"
TABLE = Path(__file__).resolve().parent.parent / "src/vendors/prices.tsv"

# The makers, and how their own models' names begin. Some resell the models of others too.
MAKERS = {
    "anthropic": "claude",
    "cohere": "command-|c4ai|embed",
    "deepseek": "deepseek",
    "google": r"gemini(?!-(pro|flash)-1\.5$)",  # Those two are listed twice.
    "minimax": "minimax",
    "mistral": r"\w+[tx]ral|open-",
    "moonshotai": "kimi|moonshot",
    "openai": r"gpt-(?!oss)|chatgpt|codex|o\d|text-embedding",
    "x-ai": "grok",
    "zai": "glm",
}
RATES = {
    "input": "input_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "output": "output_mtok",
}
# The data lacks these: https://platform.claude.com/docs/en/build-with-claude/fast-mode
FAST_FACTORS = {"claude-opus-5": 2, "claude-opus-5-5": 2}

# And the longest replies, as LiteLLM's model list has them. The first that matches holds.
LONGEST_REPLIES = {r"gpt-5-pro": 272_000, r"gpt-[56]": 128_000, r"gemini-(2\.5|3)": 65_536}

Json = dict[str, Any]


def crate_directory() -> Path:
    """Has cargo fetch the crate, without making it a dependency of ours."""
    with tempfile.TemporaryDirectory() as directory:
        manifest = Path(directory, "Cargo.toml")
        manifest.write_text(
            '[package]\nname = "fetch"\nedition = "2024"\n[lib]\npath = "lib.rs"\n'
            f'[dependencies]\ngenai-prices = "={VERSION}"\n'
        )
        command = ["cargo", "metadata", "-q", "--format-version=1", f"--manifest-path={manifest}"]
        packages = json.loads(subprocess.check_output(command))["packages"]
    return Path(next(p["manifest_path"] for p in packages if p["name"] == "genai-prices")).parent


def micros(dollars: Decimal | int) -> int:
    amount = dollars * 1_000_000
    return int(amount) + (amount > int(amount))


def rates(prices: Json, long_context: bool = False) -> dict[str, int]:
    def rate(value: Any) -> int:
        if not isinstance(value, dict):
            return micros(value)
        return micros(value["tiers"][0]["price"] if long_context else value["base"])

    found = {ours: rate(prices[theirs]) for ours, theirs in RATES.items() if theirs in prices}
    # An embedding has no output.
    return found | {"output": found.get("output", 0)}


def has_begun(entry: Json) -> bool:
    return bool(entry.get("constraint", {}).get("start_date", "") <= IN_FORCE)


def standard_prices(model: Json) -> tuple[Json, bool]:
    """The prices in force, and whether they always hold. Else they are those of the peak hours."""
    if isinstance(model["prices"], dict):
        return model["prices"], True
    begun = [entry for entry in model["prices"] if has_begun(entry)]
    by_hour = any("start_time" in entry.get("constraint", {}) for entry in begun)
    return begun[-1]["prices"], not by_hour and len(begun) == len(model["prices"])


def context_window(model: Json) -> int | None:
    """The data rounds some windows down, or lacks them, and a bound may not be too low."""
    name, window = model["id"], model.get("context_window")
    if name.startswith("gemini") and window == 1_000_000:
        return 1_048_576
    if re.fullmatch(r"gemini-(2\.5|3|3\.1)-pro(-preview)?", name):
        return 1_048_576
    if name.startswith("gpt-") and window == 1_000_000:
        return 1_047_576 if name.startswith("gpt-4.1") else 1_050_000
    return None if window is None else int(window)


def price(model: Json, prices: Json) -> Json:
    """A `Price`, as the ledger writes one."""
    found: Json = dict(rates(prices))
    tiered = [prices[key] for key in RATES.values() if isinstance(prices.get(key), dict)]
    if tiered:
        # A `Price` has one threshold, so this fails on data with more.
        (above,) = {tier["start"] for value in tiered for tier in value["tiers"]}
        found["long_context"] = {"above": above} | rates(prices, long_context=True)
    for tier in ["fast", "priority"]:
        variants = filter(has_begun, model.get("price_variants", []))
        variant = next((v for v in variants if v["when"] == {"service_tier": tier}), None)
        if variant:
            found[tier] = rates(prices | variant["prices"])
    if factor := FAST_FACTORS.get(model["id"]):
        found["fast"] = {kind: rate * factor for kind, rate in rates(prices).items()}
    if "web_searches_kcount" in prices:
        found["search"] = micros(prices["web_searches_kcount"])
    longest = [most for start, most in LONGEST_REPLIES.items() if re.match(start, model["id"])]
    if longest:
        found["max_output_tokens"] = longest[0]
    if window := context_window(model):
        found["context_window"] = window
    return found


def whole_names(clause: Json) -> list[str]:
    """The names that a clause spells out. Its prefixes and patterns would match other models."""
    if "equals" in clause:
        return [clause["equals"]]
    return [name for inner in clause.get("or", []) for name in whole_names(inner)]


def row(maker: str, model: Json) -> str | None:
    prices, steady = standard_prices(model)
    names = dict.fromkeys(name.lower() for name in [model["id"], *whole_names(model["match"])])
    own = [name for name in names if re.match(MAKERS[maker], name) and not re.search("[:/]", name)]
    if not own or "input_mtok" not in prices:
        return None
    # Pictures and sound cost more than text, and a `Price` has no rate for them.
    outputs = [model["id"], *(key for key in prices if key.startswith("output"))]
    only_text = not re.search("image|audio|video|tts|transcribe", " ".join(outputs))
    kind = "exact" if steady and only_text else "estimate"
    encoded = json.dumps(price(model, prices), separators=(",", ":"))
    return "\t".join([" ".join(own), maker, kind, encoded])


def table() -> str:
    text = (crate_directory() / "data/prices.json").read_text()
    # The data has no date of its own, but its notes say when prices were last looked up.
    date = max(re.findall(r"(?:[Vv]erified(?: on)?|as of) (\d{4}-\d\d-\d\d)", text))
    providers = {provider["id"]: provider for provider in json.loads(text, parse_float=Decimal)}
    rows = (row(maker, model) for maker in MAKERS for model in providers[maker]["models"])
    head = f"{date}\tgenai-prices {VERSION}, see prices.LICENSE; written by scripts/list-prices.py"
    return "\n".join([head, *filter(None, rows)]) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        if TABLE.read_text() != table():
            sys.exit(f"{TABLE} is not what {sys.argv[0]} writes; run that")
    elif sys.argv[1:]:
        sys.exit(f"usage: {sys.argv[0]} [--check]")
    else:
        TABLE.write_text(table())
