#!/usr/bin/env python3
"""check.py MODEL.pml: has spin search the model with the orderings that the code has, where it must find no fault, and
then with each of them taken out, where it must find one. memory.pml says how a model names its orderings. A model of a
protocol names rules instead, which are taken out in the same way."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ORDERING = re.compile(r"^#define (\w+) +order\[(\d+)\] // (\S+): (after )?(.+)$", re.MULTILINE)
RULE = re.compile(r"^#define (\w+) +rule\[(\d+)\]", re.MULTILINE)
COMPILER_FLAGS = ["-w", "-DSAFETY", "-DVECTORSZ=2048"]
BITS = {"relaxed": 0, "acquire": 1, "release": 2, "acq_rel": 3, "seq_cst": 7}


def ordering_in_code(file: str, is_fence: bool, text: str) -> int:
    """The weakest, if several lines have the text."""
    lines = (ROOT / file).read_text().splitlines()
    found = [number for number, line in enumerate(lines) if text in line]
    if not found:
        sys.exit(f"{file} no longer has '{text}': bring the model up to date")
    bits = BITS["seq_cst"]
    for number in found:
        if is_fence:
            bits &= BITS["seq_cst" if "full_fence();" in lines[number + 1] else "relaxed"]
        elif named := re.search(r"memory_order_(\w+)", lines[number]):
            bits &= BITS[named[1]]
    return bits


def search(folder: str, orders: list[int]) -> tuple[str | None, int]:
    """Gives the first fault, and the number of states."""
    environment = {**os.environ, "ORDERS": "".join(map(str, orders))}
    output = subprocess.run(
        ["./pan", "-n", "-w20"], cwd=folder, env=environment, capture_output=True, text=True, check=False
    ).stdout
    fault = re.search(r"^pan:1: (.*) \(at depth", output, re.MULTILINE)
    states = re.search(r"(\d+) states, stored", output)
    is_whole = "errors: 0" in output and "too small" not in output and "not completed" not in output
    # An index out of range, or a history that is full, is a fault of the model.
    if not states or not (is_whole or fault and not re.search("index|too small", fault[1])):
        sys.exit(f"the search was cut short:\n{output}")
    return fault[1] if fault else None, int(states[1])


def main(model: str) -> int:
    if not shutil.which("spin"):
        sys.exit("spin is not installed")
    source = Path(model).read_text()
    orderings, rules = ORDERING.findall(source), RULE.findall(source)
    named = orderings + rules
    assert named and [int(each[1]) for each in named] == list(range(len(named)))
    orders = [ordering_in_code(file, bool(after), text) for _, _, file, after, text in orderings]
    orders += [1] * len(rules)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["spin", "-o2", "-a", Path(model).resolve()], cwd=folder, check=True)
        subprocess.run(["cc", *COMPILER_FLAGS, "-o", "pan", "pan.c"], cwd=folder, check=True)
        fault, states = search(folder, orders)
        print(f"as the code has it: {fault or 'no fault'}, in {states} states")
        passed = fault is None
        for index, (name, *_) in enumerate(named):
            fault, _ = search(folder, [*orders[:index], BITS["relaxed"], *orders[index + 1 :]])
            print(f"without {name}: {fault or 'NO FAULT, so the model does not need it'}")
            passed &= fault is not None
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
