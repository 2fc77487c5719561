import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def absent(what):
    """Skip on a laptop; in CI nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is absent")


@pytest.fixture(scope="session")
def public_data():
    """The folder of other people's data, which is not part of the project."""
    folder = Path(os.environ.get("FAMRISK_TEST_DATA", ROOT.parent / "shared" / "data"))
    return folder if folder.is_dir() else absent(folder)


@pytest.fixture(scope="session")
def mice():
    """The folder of Debian's gemma-doc that holds mouse_hs1940."""
    folder = Path("/usr/share/doc/gemma/example")
    return folder if any(folder.glob("mouse_hs1940*")) else absent("gemma-doc")


@pytest.fixture(scope="session")
def peer():
    """Runs another program, such as plink2, and fails if it does."""

    def run(program, *arguments):
        path = shutil.which(program) or absent(program)
        done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def famrisk():
    """Runs the command in its own process. Most tests call the quicker Python functions."""

    def run(*arguments, **keywords):
        command = [sys.executable, "-m", "famrisk_cli", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **keywords)

    return run
