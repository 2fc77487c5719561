import os
import subprocess
import sys

from famrisk_cli.report.page import Page
from famrisk_cli.report.style import label

AWKWARD = "<b>$\\frac{a$ & 糖尿病"


def test_text_stays_text(tmp_path):
    page = Page(AWKWARD, lambda suffix: tmp_path / suffix)
    page.heading(AWKWARD)
    page.paragraph(AWKWARD)
    page.warning(AWKWARD)
    page.table([AWKWARD], [[AWKWARD]], AWKWARD)
    with page.plot("line", AWKWARD, 2, 2) as figure:
        axes = figure.subplots()
        axes.loglog([1, 1000], [1, 10], label=label("_" + AWKWARD))
        axes.set_xlabel(AWKWARD)
        legend = axes.legend()
    page.write()
    html = (tmp_path / "report.html").read_text()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;$\\frac{a$ &amp; 糖尿病") == 10
    assert legend.texts[0].get_text().strip() == "_" + AWKWARD
    assert "1000" in [tick.get_text() for tick in axes.get_xticklabels()]
    assert (tmp_path / "line.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "line.pdf").read_bytes().startswith(b"%PDF")


def test_matplotlib_loads_only_for_a_plot_and_needs_no_home(tmp_path):
    home = tmp_path / "home"
    home.write_text("A file, so that nothing can be made inside it.")
    script = """
import sys, pathlib
from famrisk_cli.report.page import Page
page = Page("title", pathlib.Path)
assert "matplotlib" not in sys.modules
with page.plot("line", "caption", 1, 1):
    pass
assert "matplotlib.pyplot" not in sys.modules
"""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("XDG", "MPL"))}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**kept, "HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
