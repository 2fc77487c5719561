"""`python -m benchmarks.sizing` puts the table of the last `memory_cap` run in docs/clusters.md."""

import os
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import Timing
from famrisk_cli.resources import MEGABYTE, format_size
from famrisk_cli.runtime.plans import memory_need
from famrisk_cli.runtime.sizing import Sizes

TABLE_FILE = "sizing.md"
BIOBANKS = [(500_000, 700_000), (5_000_000, 700_000)]


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def _planned(people: int, variants: int) -> float:
    """For one score with a weight at every variant."""
    size = Sizes(people, variants, people, variants, weights=variants, effects=variants)
    return memory_need("score", size, defaultdict(bool))[0]


def sizing_table(timings: dict[str, tuple[Timing, Timing]], people: int, variants: int) -> str:
    """From each job's run and a tiny one. What the first takes beyond the second is scaled up.

    All but `score` search for relatives, which grows with the square of the people.
    """
    lines = ["| Job | People x variants | Time | Memory | Reads | Basis |", "|---" * 6 + "|"]
    search, tiny_search = timings["kinship"]
    for name, (timing, tiny) in timings.items():
        pairs = 0 if name == "score" else max(0, search.seconds - tiny_search.seconds)
        work = max(0, timing.seconds - tiny.seconds - pairs)
        for size in [(people, variants), *BIOBANKS]:
            calls, peak = size[0] * size[1], timing.megabytes * MEGABYTE
            more = work * (calls / (people * variants) - 1) + pairs * ((size[0] / people) ** 2 - 1)
            if name == "score":
                peak += _planned(*size) - _planned(people, variants)
            else:
                growth = max(size[0] / people, size[1] / variants) - 1
                peak += growth * max(0, timing.megabytes - tiny.megabytes) * MEGABYTE
            cells = [
                name,
                f"{size[0]:,} x {size[1]:,}",
                _duration(timing.seconds + more),
                format_size(peak),
                f"{calls / 4e9:.3g} GB {'once' if name == 'score' else 'a pass'}",
                "projected" if size in BIOBANKS else "measured",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    work = Path(os.environ.get("FAMRISK_BENCH_DIR", Path(__file__).with_name("work")))
    page, table = Path(__file__).parent.parent / "docs/clusters.md", (work / TABLE_FILE).read_text()
    between_marks = r"(?s)(?<=<!-- sizing -->\n).*(?=<!-- end of sizing -->)"
    page.write_text(re.sub(between_marks, f"\n{table}\n", page.read_text()))
