#!/usr/bin/env python3
"""Runs each job of a plan once at a tenth of its size, and scales its time and disk up again.

    benches/plan_fit.py DBASSAY PLAN OUTPUT

Faults and the flush control go by the clock, and are left out. A job that OUTPUT has is not run
again. The plan must use its profiles' sizes, and nothing else may write to the disk of OUTPUT,
which must also be Docker's.
"""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

SCALE = 10


def ask(*command: str) -> Any:
    return json.loads(subprocess.check_output(command))


def small_plan(cells: list[Any], method: Any) -> str:
    """At smoke, which has no warm-up. That of the real profile is added afterwards."""
    families = {family["name"]: family for family in method["families"]}
    lines = [f"targets = {json.dumps(sorted({cell['target'] for cell in cells}))}"]
    for cell in cells:
        family = cell["cell"].split("/")[0]
        sizes = families[family]["sizes"][cell["profile"]]
        lines += ["[[measure]]", f"cells = ['{cell['cell']}']", "profile = 'smoke'"]
        if family == "heavy":
            # A plan needs an entry besides, whose job is not run.
            lines[-2:] = ["cells = ['doc']", "profile = 'smoke'", "[gate]", "profile = 'smoke'"]
        lines += ["repetitions = 1"] if family not in ("session", "heavy") else []
        lines += [f"{of} = {sizes[of] // SCALE}" for of in ("records", "operations") if sizes[of]]
        if sizes.get("seconds"):
            lines.append(f"duration = '{sizes['seconds'] * 1000 // SCALE}ms'")
    return "\n".join(lines)


def measure(command: list[str], folder: Path) -> None:
    """Notes the seconds, and the most that the disk has filled."""
    began = time.monotonic()
    before = most = shutil.disk_usage(folder).used
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as running,
    ):
        while running.poll() is None:
            most = max(most, shutil.disk_usage(folder).used)
            time.sleep(0.5)
    (folder / "used.json").write_text(json.dumps([time.monotonic() - began, most - before]))


def scaled(seconds: float, run: Path, plan: Any, method: Any) -> dict[str, float]:
    """The hours of each cell."""
    repetitions = {of["cell"]: of["cases"][0]["parameters"]["repetitions"] for of in plan["cells"]}
    cells: defaultdict[str, float] = defaultdict(float)
    for file in run.glob("*/*/*.json"):
        case = json.loads(file.read_text())
        cell = case["cell"]
        if file.name == "cell.json":
            cells[cell] += case["ready_seconds"] or 0
            seconds -= case["ready_seconds"] or 0
        elif case["status"] in ("failed", "not-run"):
            print(f"{file}: {case['status']}, so the time is too short", file=sys.stderr)
        elif case["repetitions"] and not cell.startswith("heavy"):
            phases = {name: of or 0 for name, of in case["repetitions"][0]["seconds"].items()}
            oracle = case["oracle_seconds"] or 0
            seconds -= sum(phases.values()) + oracle
            # Each of ten times the searches goes through ten times the vectors.
            growth = SCALE * SCALE if cell.startswith("vector") else SCALE
            work = phases.pop("measure") * (growth if case["case"] == "exact" else SCALE)
            warmup = phases.pop("warmup") + method["timing"]["warmup_read_seconds"]
            each = work + SCALE * sum(phases.values()) + warmup
            cells[cell] += oracle * growth + repetitions[cell] * each
    # What is left is the probes between cases or, since it publishes no timings, the gate.
    rest = seconds * (SCALE if "heavy/rf3" in cells else 1) / len(cells)
    return {cell: (own + rest) / 3600 for cell, own in cells.items()}


def main() -> None:
    dbassay, file, output = sys.argv[1:]
    method = ask(dbassay, "list", "--json")
    by_cell: defaultdict[str, float] = defaultdict(float)
    for job in ask(dbassay, "plan", file, "--json")["include"]:
        name = job["job"]
        cells = [of for of in job["cells"] if not of["gap"] and not of["cell"].startswith("fault")]
        # A bundle has no SurrealDB.
        if not cells or job["images"] == ["surrealdb"]:
            continue
        folder = Path(output, name)
        if not folder.exists():
            folder.mkdir(parents=True)
            small = folder / "plan.toml"
            small.write_text(small_plan(cells, method))
            command = [dbassay, "--plan", str(small), "--job", name]
            measure([*command, "--output", str(folder / "run")], folder)
        seconds, disk = json.loads((folder / "used.json").read_text())
        plan = ask(dbassay, "--plan", file, "--job", name, "--dry-run")
        hours = scaled(seconds, folder / "run", plan, method)
        for cell in hours.keys() - {"heavy/rf3"}:
            by_cell[cell] += hours[cell]
        print(f"{name}: {seconds:.0f} s and {disk / 1e9:.2f} GB, so {sum(hours.values()):.1f} h")
    for cell, total in sorted(by_cell.items()):
        print(f"{cell} on every target: {total:.1f} h")


if __name__ == "__main__":
    main()
