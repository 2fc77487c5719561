"""`python -m benchmarks.probe COMMAND OPTIONS...` shows how a famrisk command would use 64 cores.

The command runs with `--threads 64`, but a stand-in for the pool takes each step's pieces in turn
and notes their CPU times, while a timer samples whether the GIL is held. On 64 cores a step would
cost the longer of its pieces dealt out in order, and its time under the GIL. Whatever is in no step
is serial, even on a library's own threads. Memory bandwidth is taken to be no limit.

Run the command once before, so that its kernels are compiled.
"""

import ctypes
import heapq
import json
import math
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import process_time, thread_time
from types import FrameType
from typing import Any

import llvmlite.binding as llvm

from famrisk_cli import resources

CORES = 64
# Waking a thread and handing it the GIL, which happens for one thread at a time.
WAKE_SECONDS = 10e-6
GIL_TICK, STACK_TICK = 250e-6, 2e-3
# A handler in Python would always find the GIL held.
COUNT_TICK = """
@ticks = global [2 x i64] zeroinitializer
declare i32 @PyGILState_Check()
define void @tick(i32 %signal) {
  %held = call i32 @PyGILState_Check()
  %count = getelementptr i64, ptr @ticks, i32 %held
  atomicrmw add ptr %count, i64 1 monotonic
  ret void
}
"""


@dataclass
class Site:
    """Sums over the steps that one line starts. `even` is the work in 64 or more even pieces."""

    steps: int = 0
    pieces: int = 0
    work: float = 0
    dealt: float = 0
    even: float = 0
    waking: float = 0
    ticks: int = 0
    held_ticks: int = 0

    @property
    def held(self) -> float:
        return self.work * self.held_ticks / max(1, self.ticks)

    @property
    def projected(self) -> float:
        return max(self.dealt, self.held + self.waking)


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        name = frame.f_code.co_filename
        if "famrisk_cli" in name and not name.endswith(("resources.py", "jit.py")):
            yield frame
        frame = frame.f_back


def _file(frame: FrameType) -> str:
    return frame.f_code.co_filename.rpartition("famrisk_cli/")[2]


def _makespan(times: list[float], threads: int) -> float:
    ends = [0.0] * threads
    for each in times:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)


class Probe:
    """Stands in for `resources.Pool`."""

    threads = CORES

    def __init__(self) -> None:
        started = thread_time()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(COUNT_TICK), machine)
        self._engine.finalize_object()
        address = self._engine.get_global_value_address("ticks")
        self._ticks = (ctypes.c_int64 * 2).from_address(address)
        tick = ctypes.c_void_p(self._engine.get_function_address("tick"))
        ctypes.CDLL(None).signal(signal.SIGALRM, tick)
        signal.signal(signal.SIGPROF, self._sample)
        signal.siginterrupt(signal.SIGPROF, False)
        self.sites: dict[str, Site] = defaultdict(Site)
        self.stacks: Counter[tuple[str, ...]] = Counter()
        self._depth, self._sampled = 0, 0.0
        # Of the CPU time so far: what was not serial, and what steps within steps would save.
        self._not_serial, self._saved = thread_time() - started, 0.0
        self._inner_pieces = 0
        signal.setitimer(signal.ITIMER_REAL, GIL_TICK, GIL_TICK)
        signal.setitimer(signal.ITIMER_PROF, STACK_TICK, STACK_TICK)

    @property
    def serial(self) -> float:
        return thread_time() - self._not_serial

    def _sample(self, number: int, frame: FrameType | None) -> None:
        if not self._depth:
            stack = [f"{_file(each)} {each.f_code.co_name}" for each in _callers(frame)][::-1]
            imports = [place for place, name in enumerate(stack) if name.endswith("<module>")]
            self.stacks[("imports",) if imports else (*stack,)] += self.serial - self._sampled
            self._sampled = self.serial

    def close(self) -> None:
        """It has no threads to end."""

    def map(self, work: Callable[[Any], Any], items: list[Any], threads: int) -> list[Any]:
        self._depth += 1
        entered, saved, pieces = thread_time(), self._saved, self._inner_pieces
        (free, held), outcomes, times, total = self._ticks, [], [], 0.0
        try:
            for item in items:
                before, started = self._saved, thread_time()
                outcomes.append(work(item))
                total += (seconds := thread_time() - started)
                times.append(seconds - (self._saved - before))
            free, held = self._ticks[0] - free, self._ticks[1] - held
            dealt = _makespan(times, threads)
            self._saved = saved + total - dealt
            self._inner_pieces += len(items)
            if self._depth == 1:
                caller = next(_callers(sys._getframe()))
                site = self.sites[f"{_file(caller)}:{caller.f_lineno}"]
                pieces = self._inner_pieces - pieces
                site.steps += 1
                site.pieces += pieces
                site.work += total
                site.dealt += dealt
                site.even += total * (pieces >= CORES and max(times) <= 2 * total / CORES)
                site.waking += WAKE_SECONDS * pieces
                site.ticks += free + held
                site.held_ticks += held
                self._not_serial += thread_time() - entered
            return outcomes
        finally:
            self._depth -= 1

    def run_schedule(self, work: Callable[[Any], None], schedule: Any, threads: int) -> None:
        """The mixture's threads stay in one kernel, so each phase of even pieces is timed whole."""
        self._depth += 1
        entered, drawn, site = thread_time(), 0, self.sites["methods/mixture/schedule.py"]

        def until(stop: int) -> float:
            schedule.counters[-1], started = drawn, thread_time()
            work(schedule._replace(stop=stop))
            return thread_time() - started

        call, phases = min(until(0) for _ in range(3)), Counter(schedule.pieces[:, 0].tolist())
        total = dealt = even = 0.0
        for pieces in [*phases.values()] * len(schedule.starts):
            total += (seconds := max(0, until(drawn + pieces) - call))
            dealt += seconds * math.ceil(pieces / threads) / pieces
            even += seconds * (pieces >= CORES)
            drawn += pieces
        dealt += threads * (call + WAKE_SECONDS)
        self._depth -= 1
        if self._depth:
            self._saved += thread_time() - entered - dealt
            self._inner_pieces += max(phases.values())
            return
        site.steps, site.pieces = site.steps + 3 * len(schedule.starts), site.pieces + drawn
        site.work, site.dealt, site.even = site.work + total, site.dealt + dealt, site.even + even
        self._not_serial += thread_time() - entered

    def figures(self) -> dict[str, float]:
        """In seconds. `serial` includes the steps' time under the GIL."""
        for timer in (signal.ITIMER_REAL, signal.ITIMER_PROF):
            signal.setitimer(timer, 0)
        # While a timer runs on it, the process's clock moves only at the scheduler's ticks.
        outside, sites = process_time() - self._not_serial, self.sites.values()
        return {
            "total": outside + sum(site.work for site in sites),
            "serial": outside + sum(site.held for site in sites),
            "in_steps": sum(site.work for site in sites),
            "in_even_steps": sum(site.even for site in sites),
            "projected": outside + sum(site.projected for site in sites),
        }

    def show_steps(self) -> None:
        print(f"\n{'on 64':>7} {'work':>7} {'GIL':>7} {'even':>5} {'steps':>6} {'pieces':>6}")
        for name, site in sorted(self.sites.items(), key=lambda each: -each[1].projected)[:12]:
            times = f"{site.projected:7.3f} {site.work:7.3f} {site.held:7.3f}"
            counts = f"{site.steps:6} {site.pieces / site.steps:6.0f}"
            print(f"{times} {site.even / site.work:5.0%} {counts}  {name}")

    def show_serial(self, stem: tuple[str, ...] = (), indent: int = 0) -> None:
        """The calls that take a fiftieth of the time outside the steps, as a tree."""
        below: Counter[str] = Counter()
        for stack, seconds in self.stacks.items():
            if stack[: len(stem)] == stem and len(stack) > len(stem):
                below[stack[len(stem)]] += seconds
        for name, seconds in below.most_common():
            if seconds >= self.stacks.total() / 50:
                is_shown = len(below) > 1 or (*stem, name) in self.stacks
                if is_shown:
                    print(f"{seconds:7.3f} {' ' * indent}{name}")
                self.show_serial((*stem, name), indent + is_shown)


def main() -> None:
    from famrisk_cli.cli.main import main as famrisk

    probe = Probe()
    resources.Pool = lambda threads: probe
    if sys.argv[1] in ("train", "gwas"):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As famrisk does, before numpy is imported.
        from famrisk_cli.methods.mixture import schedule

        schedule.run_schedule = probe.run_schedule
    sys.argv += ["--threads", str(CORES)]
    try:
        famrisk()
    except SystemExit as ending:
        figures = probe.figures()
        if ending.code:
            raise
    probe.show_steps()
    print("\nOutside the steps:")
    probe.show_serial()
    print(json.dumps({name: round(seconds, 4) for name, seconds in figures.items()}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
