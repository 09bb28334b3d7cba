"""Stand-ins for the actions that the workflows use, on a folder that stands for GitHub."""

import fnmatch
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


@dataclass
class Machine:
    """A job's own folders."""

    repository: Path
    github: Path
    artifacts: Path
    workspace: Path
    programs: Path

    def checkout(self, persist_credentials: bool) -> None:
        subprocess.run(["git", "clone", "--quiet", self.repository, self.workspace], check=True)

    def install_nix_action(self) -> None:
        (self.programs / "nix").symlink_to(HERE / "nix")

    def upload_artifact(
        self,
        name: str,
        path: str,
        overwrite: bool = False,
        if_no_files_found: str = "warn",
        compression_level: int = 6,
    ) -> None:
        wanted = [line for line in path.split() if not line.startswith("!")]
        unwanted = [line[1:] for line in path.split() if line.startswith("!")]
        (pattern,) = wanted
        named = self.workspace / pattern
        root = named if named.is_dir() else named.parent
        files = named.rglob("*") if named.is_dir() else self.workspace.glob(pattern)
        kept = [
            file
            for file in files
            if file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(root).parts)
            and not any(file.match(other) for other in unwanted)
        ]
        if not kept and if_no_files_found == "error":
            raise FileNotFoundError(path)
        if overwrite:
            shutil.rmtree(self.artifacts / name, ignore_errors=True)
        (self.artifacts / name).mkdir(parents=True)
        for file in kept:
            place(file, self.artifacts / name / file.relative_to(root))

    def download_artifact(
        self, name: str = "", pattern: str = "", merge_multiple: bool = False, path: str = "."
    ) -> None:
        if name:
            chosen = [self.artifacts / name]
        else:
            choice = re.fullmatch(r"(.*)@\((.*)\)", pattern)
            globs = [choice[1] + end for end in choice[2].split("|")] if choice else [pattern]
            chosen = [
                folder
                for folder in self.artifacts.iterdir()
                if any(fnmatch.fnmatch(folder.name, glob) for glob in globs)
            ]
        for folder in chosen:
            to = self.workspace / path / ("" if name or merge_multiple else folder.name)
            shutil.copytree(folder, to, copy_function=os.link, dirs_exist_ok=True)

    def upload_pages_artifact(self, name: str, path: str) -> None:
        self.upload_artifact(name, path, if_no_files_found="error")

    def deploy_pages(self, artifact_name: str) -> None:
        shutil.rmtree(self.github / "pages", ignore_errors=True)
        shutil.copytree(self.artifacts / artifact_name, self.github / "pages")

    def use(self, action: str, options: dict[str, Any]) -> None:
        """An action or an option that has no stand-in is an error."""
        name = action.split("/")[1].split("@")[0].replace("-", "_")
        getattr(self, name)(**{key.replace("-", "_"): value for key, value in options.items()})


def place(file: Path, to: Path) -> None:
    """As a link, since an image is large. An artifact keeps no permissions."""
    to.parent.mkdir(parents=True, exist_ok=True)
    os.link(file, to)
    to.chmod(0o644)
