"""The manual's commands run, its links lead somewhere, and its reference is current."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import DOCS, command_reference

ROOT = DOCS.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md")), ROOT / "example_data/README.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """The file and the heading of each link within the project."""
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub("`[^`]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, part) for path, part in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_beside_the_example_data(command, folder):
    shutil.copytree(ROOT / "example_data", folder / "example_data")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=name)
def test_the_commands_of_a_page_run_in_order(page, tmp_path):
    """Commands that need other files or programs are marked `bash`, and are not run."""
    run_beside_the_example_data(["bash", "-exc", "".join(blocks(page, "sh"))], tmp_path)


def test_the_python_examples_run_in_order(tmp_path):
    code = "".join(blocks(DOCS / "python.md", "python"))
    assert "import famrisk_cli" in code
    run_beside_the_example_data([sys.executable, "-c", code], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{name(target)}#{heading}"
        for target, heading in links(page)
        if not target.exists() or (heading and heading not in anchors(target))
    ]
    assert not broken


def test_every_page_is_linked_from_the_readme():
    assert not set(DOCS.rglob("*.md")) - {target for target, _ in links(ROOT / "README.md")}


def test_the_command_reference_is_current():
    assert (DOCS / "commands.md").read_text() == command_reference(), "Run `make docs`."
