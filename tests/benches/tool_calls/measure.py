"""Asks BFCL's cases through a gateway with and without an overlay, and prints the comparison.

Usage: measure.py WHEEL GATEWAY_URL development|held-out

WHEEL is PyPI's bfcl-eval, which holds the Berkeley Function Calling Leaderboard's cases
(Apache 2.0). The scoring is not the leaderboard's. Each reply is logged to standard error.

Each case offers one tool. Where it fits, a right reply is one call with accepted arguments, and
elsewhere it is any reply with no call. The split and the scoring were fixed first. Thirteen
overlays were tried on the development cases, and judged by whether the first token starts a call:
five system texts and three tool notes on 16 borderline cases, and five sizes of bias on all 120.
Seven of the eight texts and notes made the model hold back less often. The overlay was then frozen.
The held-out run takes about 33 minutes of one AMD EPYC core.
"""

import hashlib
import json
import math
import random
import re
import statistics
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

Json = dict[str, Any]

MODEL = "granite-4.0-350m"
OVERLAY = "granite-tools"
SEED = 26
# Each half of the cases is shuffled, and then cut in these places.
PARTS = {"development": slice(0, 60), "held-out": slice(60, 180)}
HALVES = {"a tool fits": "simple_python", "no tool fits": "irrelevance"}
MAX_TOKENS = 128
SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass
class Case:
    id: str
    messages: list[Json]
    function: Json
    # The accepted values of each argument, or None where the tool should not be called.
    arguments: Json | None


def read_cases(wheel: ZipFile, category: str, part: str) -> list[Case]:
    def rows(folder: str) -> list[Json]:
        lines = wheel.read(f"bfcl_eval/{folder}/BFCL_v4_{category}.json").splitlines()
        return [json.loads(line, object_hook=with_schema_type) for line in lines]

    answers = [] if category == "irrelevance" else rows("data/possible_answer")
    arguments = {row["id"]: next(iter(row["ground_truth"][0].values())) for row in answers}
    cases = [
        Case(row["id"], row["question"][0], row["function"][0], arguments.get(row["id"]))
        for row in rows("data")
    ]
    cases.sort(key=lambda case: hashlib.sha256(f"{SEED} {case.id}".encode()).digest())
    return cases[PARTS[part]]


def with_schema_type(node: Json) -> Json:
    """The cases name types as Python does, and the server reads JSON Schema."""
    name = node.get("type")
    return node | {"type": SCHEMA_TYPES.get(name, name)} if isinstance(name, str) else node


def ask(gateway: str, case: Case, arm: str) -> Json:
    body = {
        "model": MODEL,
        "messages": case.messages,
        "tools": [{"type": "function", "function": case.function}],
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
    }
    headers = {"Content-Type": "application/json", "X-Prompt-Host-Variant": arm}
    url = f"{gateway}/v1/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        if (OVERLAY in reply.headers.get("X-Prompt-Host-Plugins", "")) != (arm == "with"):
            sys.exit(f"{case.id}: the arm `{arm}` got the wrong plugins")
        message: Json = json.load(reply)["choices"][0]["message"]
        return message


def matches(given: Any, wanted: Any) -> bool:
    """A wanted object lists the accepted values of each key, and "" lets the key be left out."""
    if isinstance(wanted, dict):
        return (
            isinstance(given, dict)
            and given.keys() <= wanted.keys()
            and all(
                any(matches(given.get(key, ""), value) for value in values)
                for key, values in wanted.items()
            )
        )
    if isinstance(wanted, list):
        return (
            isinstance(given, list)
            and len(given) == len(wanted)
            and all(map(matches, given, wanted))
        )
    if isinstance(wanted, str) and isinstance(given, str):
        return fold(given) == fold(wanted)
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def fold(text: str) -> str:
    return re.sub(r"[\s,._-]", "", text.casefold())


def is_right(case: Case, message: Json) -> bool:
    calls = [call["function"] for call in message.get("tool_calls") or []]
    if case.arguments is None:
        # A call that the server could not parse is still an attempt to call.
        return not calls and "<tool_call>" not in (message.get("content") or "")
    if [call["name"] for call in calls] != [case.function["name"]]:
        return False
    try:
        return matches(json.loads(calls[0]["arguments"]), case.arguments)
    except json.JSONDecodeError:
        return False


def share(marks: list[bool]) -> str:
    """The count and share of right replies, with Wilson's 95% interval."""
    right, count, z = sum(marks), len(marks), 1.96
    centre = (right + z**2 / 2) / (count + z**2)
    margin = z * math.sqrt(right * (count - right) / count + z**2 / 4) / (count + z**2)
    return f"{right}, {right / count:.0%} ({centre - margin:.0%} to {centre + margin:.0%})"


def difference(changes: list[int]) -> str:
    """The mean change in points, with a 95% interval from resampling the cases."""
    draw = random.Random(SEED)
    means = [100 * statistics.fmean(draw.choices(changes, k=len(changes))) for _ in range(10_000)]
    low, *_, high = statistics.quantiles(means, n=40)
    return f"{100 * statistics.fmean(changes):+.1f} ({low:+.1f} to {high:+.1f})"


def run(gateway: str, cases: list[Case], arm: str) -> list[bool]:
    marks = []
    for case in cases:
        try:
            message = ask(gateway, case, arm)
            marks.append(is_right(case, message))
        except urllib.error.HTTPError as error:
            # The server answers 500 to some output that it cannot parse, which is a wrong reply.
            if error.code != 500:
                raise
            message = {"error": error.read().decode()}
            marks.append(False)
        entry = {"id": case.id, "arm": arm, "right": marks[-1], "reply": message}
        print(json.dumps(entry), file=sys.stderr)
    return marks


def print_row(name: str, without: list[bool], with_overlay: list[bool]) -> None:
    changes = [after - before for before, after in zip(without, with_overlay, strict=True)]
    print(
        f"| {len(changes)} {name} | {share(without)} | {share(with_overlay)} "
        f"| {changes.count(1)}, {changes.count(-1)} | {difference(changes)} |"
    )


def main(wheel: ZipFile, gateway: str, part: str) -> None:
    halves = {name: read_cases(wheel, category, part) for name, category in HALVES.items()}
    # One arm goes at a time, so that the server's cache keeps the start of the prompt.
    without, with_overlay = (
        {name: run(gateway, cases, arm) for name, cases in halves.items()}
        for arm in ("without", "with")
    )
    print("| cases | right without | right with | gained, lost | difference in points |")
    print("|---|---|---|---|---|")
    for name in halves:
        print_row(f"where {name}", without[name], with_overlay[name])
    first, second = halves
    print_row(
        "in all", without[first] + without[second], with_overlay[first] + with_overlay[second]
    )


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[3] not in PARTS:
        sys.exit(__doc__)
    main(ZipFile(sys.argv[1]), sys.argv[2], sys.argv[3])
