#!/usr/bin/python3 -B
"""Runs a workflow file of the current repository's HEAD on this machine, job after job."""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import yaml
from actions import HERE, Machine
from expressions import Context, fill, holds, text

Definition = dict[str, Any]

# The others would change what a step does, in ways that are not imitated.
JOB_KEYS = {"environment", "if", "name", "needs", "outputs", "permissions", "runs-on", "steps"}
JOB_KEYS |= {"strategy", "timeout-minutes", "uses"}
STEP_KEYS = {"env", "id", "if", "name", "run", "timeout-minutes", "uses", "with"}


@dataclass
class Run:
    repository: Path
    github: Path
    scratch: Path
    context: Context
    variables: dict[str, str]
    skipped: list[str]

    def workflow(self, file: str, done: dict[str, Definition], again: str | None = None) -> bool:
        """Runs the jobs that `done` lacks, the job `again`, and those that need one of them."""
        workflow = yaml.safe_load(git(self.repository, "show", f"HEAD:{file}"))
        jobs = workflow["jobs"]
        needs = {name: listed(job.get("needs", [])) for name, job in jobs.items()}
        repeated = {again}
        for name in TopologicalSorter(needs).static_order():
            if name in done and repeated.isdisjoint([name, *needs[name]]):
                continue
            repeated.add(name)
            earlier = {other: done[other] for other in needs[name]}
            is_well = all(other["result"] == "success" for other in earlier.values())
            context = self.context | {"needs": earlier, "is_well": is_well}
            done[name] = self.job(workflow, name, context)
            print(f"== {file}, {name}: {done[name]['result']}", flush=True)
        return all(job["result"] != "failure" for job in done.values())

    def job(self, workflow: Definition, name: str, context: Context) -> Definition:
        job = known(workflow["jobs"][name], JOB_KEYS)
        if not holds(job.get("if"), context):
            return {"result": "skipped", "outputs": dict.fromkeys(job.get("outputs", {}), "")}
        if "uses" in job:
            is_well = name in self.skipped or self.workflow(job["uses"], {})
            return {"result": "success" if is_well else "failure"}
        outcome: Definition = {"result": "success"}
        for matrix in rows(fill(job.get("strategy", {}).get("matrix"), context)):
            own = context | {"matrix": matrix, "steps": {}, "is_well": True}
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                # Some tests become another user.
                os.chmod(folder, 0o755)
                self.steps(workflow, name, own, Path(folder))
            if own["is_well"]:
                outcome["outputs"] = fill(job.get("outputs", {}), own)
            else:
                outcome["result"] = "failure"
        return outcome

    def steps(self, workflow: Definition, name: str, context: Context, folder: Path) -> None:
        job = workflow["jobs"][name]
        workspace, programs, temporary = (folder / part for part in ("work", "bin", "temp"))
        for each in (workspace, programs, temporary):
            each.mkdir()
        (programs / "gh").symlink_to(HERE / "gh")
        machine = Machine(self.repository, self.github, self.scratch / "up", workspace, programs)
        permissions = job.get("permissions", workflow["permissions"])
        variables = self.variables | {
            "GITHUB_JOB": name,
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_WORKFLOW": workflow["name"],
            "PATH": f"{programs}:{os.environ['PATH']}",
            "RUNNER_TEMP": str(temporary),
        }
        context["github"] = context["github"] | {"token": permissions.get("contents", "none")}
        for step in (known(step, STEP_KEYS) for step in job["steps"]):
            if not holds(step.get("if"), context):
                continue
            print(f"-- {name}: {step.get('name') or step.get('uses') or step['run']}", flush=True)
            if "uses" in step:
                machine.use(step["uses"], fill(step.get("with", {}), context))
                continue
            (folder / "output").write_text("")
            (folder / "step").write_text(fill(step["run"], context))
            given = fill(workflow.get("env", {}) | step.get("env", {}), context)
            finished = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", folder / "step"],
                cwd=workspace,
                env=variables | {key: text(value) for key, value in given.items()},
                stdin=subprocess.DEVNULL,
                check=False,
            )
            context["is_well"] &= finished.returncode == 0
            lines = (folder / "output").read_text().splitlines()
            context["steps"][step.get("id")] = {"outputs": dict(map(pair, lines))}


def known(definition: Definition, keys: set[str]) -> Definition:
    if unknown := definition.keys() - keys:
        raise ValueError(f"nothing here imitates {unknown}")
    return definition


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def rows(matrix: Definition | None) -> list[Definition]:
    if matrix is None:
        return [{}]
    ((name, values),) = matrix.items()
    return list(values) if name == "include" else [{name: value} for value in values]


def pair(line: str) -> tuple[str, str]:
    name, value = line.split("=", 1)
    return name, value


def git(repository: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", repository, *arguments], text=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflow", help="such as benchmark.yml")
    parser.add_argument("github", type=Path, help="keeps the key, tags, releases and pages")
    parser.add_argument("--ref", default="refs/heads/main")
    parser.add_argument("--input", type=pair, action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--without-checks", action="store_true", help="take ci.yml as passed")
    parser.add_argument("--rerun", metavar="JOB", help="then make a second attempt from this job")
    given = parser.parse_args()

    repository = Path(git(Path(), "rev-parse", "--show-toplevel"))
    github = given.github.resolve()
    (github / "tags").mkdir(parents=True, exist_ok=True)
    key = github / "key"
    if not key.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    sha = git(repository, "rev-parse", "HEAD")
    name = given.ref.split("/", 2)[2]
    if given.ref.startswith("refs/tags/"):
        (github / "tags" / name).write_text(sha)
    variables = dict(os.environ) | {
        "GITHUB_ACTIONS": "true",
        "GITHUB_REF_NAME": name,
        "GITHUB_REPOSITORY": "local/dbassay",
        "GITHUB_RUN_ATTEMPT": "1",
        "GITHUB_RUN_ID": str(secrets.randbelow(10**9)),
        "GITHUB_SHA": sha,
        "LOCAL_GITHUB": str(github),
        "LOCAL_PATH": os.environ["PATH"],
    }
    context: Context = {
        "github": {"ref": given.ref, "run_attempt": "1"},
        "inputs": dict(given.input),
        "secrets": {"DBASSAY_SIGNING_KEY": key.read_text()},
    }
    scratch = Path(tempfile.mkdtemp(dir=github))
    scratch.chmod(0o755)
    try:
        skipped = ["checks"] if given.without_checks else []
        run = Run(repository, github, scratch, context, variables, skipped)
        file = f".github/workflows/{given.workflow}"
        done: dict[str, Definition] = {}
        is_well = run.workflow(file, done)
        if given.rerun:
            variables["GITHUB_RUN_ATTEMPT"] = context["github"]["run_attempt"] = "2"
            is_well = run.workflow(file, done, given.rerun)
        sys.exit(not is_well)
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
