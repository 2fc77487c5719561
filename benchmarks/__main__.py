"""`python -m benchmarks NAME...` runs those benchmarks and prints a Markdown table."""

import os
import sys
from importlib import import_module
from pathlib import Path

work = Path(os.environ.get("FAMRISK_BENCH_DIR", Path(__file__).with_name("work"))).resolve()
work.mkdir(parents=True, exist_ok=True)
print("| What | Measured | Target | Met |\n|---|---|---|---|")
for name in sys.argv[1:]:
    print(f"| `{name}` | | | |", flush=True)
    for row in import_module(f"benchmarks.{name}").run(work):
        met = {True: "yes", False: "**no**", None: ""}[row.met]
        print(f"| {row.what} | {row.measured} | {row.target} | {met} |", flush=True)
