"""Finding and running the examples in the manual."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
ROOT = DOCS.parent
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Commands that need other files or programs are marked `bash`, and are not run.
INTERPRETERS = {"sh": ["bash", "-exc"], "python": [sys.executable, "-c"]}


def code_of(page: Path, language: str) -> str:
    blocks = FENCED.findall(page.read_text(encoding="utf-8"))
    return "".join(code for kind, code in blocks if kind == language)


def run_examples(page: Path, language: str, folder: Path) -> None:
    """Run a page's blocks in order, in an empty folder that is given the example data."""
    shutil.copytree(ROOT / "example_data", folder / "example_data")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [*INTERPRETERS[language], code_of(page, language)]
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)
