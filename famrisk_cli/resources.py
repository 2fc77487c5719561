"""The thread and memory budget of a run, and the one thread pool."""

import math
import os
import re
import resource
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from famrisk_cli.errors import InputError, UsageError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MEGABYTE = 1 << 20
COMPILER_BYTES = 130 * MEGABYTE
# For what no estimate counts: late imports, the allocators' leftovers and the writers' buffers.
SLACK_BYTES = 16 * MEGABYTE
# Rows are estimated from samples.
MARGIN = 1.1
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
# Of Slurm, Grid Engine, LSF and PBS. The first that is set counts.
CPU_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS")


@dataclass
class Plan:
    """A run's memory in bytes: the `program` itself, and the `most` that its work may add.

    `peak` is the largest total that has been granted. `runtime.plans` supplies `revise`.
    """

    program: float = 0
    most: float = 0
    peak: float = 0
    revise: Callable[[Mapping[str, int]], None] = lambda sizes: None
    refusal: InputError | None = None

    def raise_any_refusal(self) -> None:
        """Even one that was caught as a bad input: no result may depend on the limit."""
        if self.refusal:
            raise self.refusal

    def has_room(self, size: float) -> bool:
        return self.peak + size + SLACK_BYTES <= budget().memory

    def require(self, total: float, purpose: str, before_work: float) -> None:
        """A refusal advises enough for all the work on top of `before_work`, and for compiling."""
        if not self.refusal and total + SLACK_BYTES > (limit := budget().memory):
            enough = MARGIN * (before_work + self.most + COMPILER_BYTES + SLACK_BYTES)
            self.refusal = InputError(
                f"{purpose} needs about {format_size(total + SLACK_BYTES)} of memory or more, and "
                f"the limit is {format_size(limit)}. Run it with --memory {format_size(enough)}, "
                "in a job that has as much, or with fewer threads, people or variants."
            )
        self.raise_any_refusal()
        self.peak = max(self.peak, total)


# An entry for each thread that has run out of a map's items, and may help with the others'.
Idle = list[None]


class _Step:
    """The pieces of one map, which its caller and up to `helpers` other threads take in order."""

    def __init__(self, work: Callable[[Any], Any], items: list[Any], helpers: int) -> None:
        self.work, self.pieces, self.helpers = work, [*enumerate(items)][::-1], helpers
        self.outcomes: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.context, self.budget = copy_context(), budget()
        # A lock for each helper, held while it works.
        self.at_work: list[threading.Lock] = []

    def take_pieces(self) -> None:
        with suppress(IndexError):
            while True:
                place, item = self.pieces.pop()
                try:
                    self.outcomes[place] = self.work(item)
                except BaseException as error:
                    self.pieces.clear()
                    self.errors[place] = error
        self.budget.idle.extend([None] * self.budget.threads)


class Pool:
    """Threads that help a caller. Each wakes the next, so a short step wakes few of them."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._wanting: SimpleQueue[list[_Step] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def map(
        self, work: Callable[[Item], Outcome], items: list[Item], threads: int
    ) -> list[Outcome]:
        # One more than the helpers, to stand in for a caller that is waiting.
        while len(self._threads) < self.threads:
            thread = threading.Thread(target=self._serve, daemon=True)
            thread.start()
            self._threads.append(thread)
        step = _Step(work, items, threads - 1)
        # Emptied at the end, so that a call for help that nobody has heard keeps no array alive.
        call = [step]
        self._wanting.put(call)
        try:
            step.take_pieces()
        finally:
            step.pieces.clear()
            call.clear()
            for helper in step.at_work:
                helper.acquire()
        if step.errors:
            raise step.errors[min(step.errors)]
        return step.outcomes

    def _help(self, call: list[_Step]) -> None:
        for step in call[:]:
            with (working := threading.Lock()):
                step.at_work.append(working)
                if len(step.at_work) < step.helpers and len(step.pieces) > 1:
                    self._wanting.put(call)
                step.context.copy().run(step.take_pieces)

    def _serve(self) -> None:
        while (call := self._wanting.get()) is not None:
            self._help(call)
        self._wanting.put(None)

    def close(self) -> None:
        self._wanting.put(None)
        for thread in self._threads:
            thread.join()


@dataclass(frozen=True)
class Budget:
    threads: int
    memory: int
    pool: Pool
    plan: Plan = field(default_factory=Plan)
    idle: Idle = field(default_factory=list)


_budget: ContextVar[Budget] = ContextVar("budget")


def parse_size(size: str | int) -> int:
    """Bytes in a size such as 8G or 500M. A bare number is megabytes, as in PLINK and Slurm."""
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])I?B?)?", str(size).strip().upper())
    if not parts or not float(parts[1]):
        raise UsageError(f"--memory {size} is not a size. Write it as 500M or 8G.")
    return int(float(parts[1]) * 1024 ** (1 + "KMGT".index(parts[2] or "M")))


def format_size(size: float) -> str:
    megabytes = math.ceil(size / MEGABYTE)
    return f"{megabytes}M" if megabytes < 4096 else f"{math.ceil(megabytes / 102.4) / 10}G"


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files of our control group and of each group above it."""
    memberships = CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 may list "cpuacct,cpu" and mount "cpu,cpuacct", or the other way round.
        mounts = {controllers, ",".join(reversed(controllers.split(",")))}
        for mount, level in product(mounts, (Path(group), *Path(group).parents)):
            folder = CGROUP_ROOT / mount / level.relative_to("/")
            # No such file, or "max" in it: this level sets no limit.
            with suppress(OSError, ValueError):
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _granted(variable: str) -> list[int]:
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def allocated_threads() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_limits("cpu", "cpu.max"),
        *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    shares = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    granted = [count for name in CPU_VARIABLES for count in _granted(name)]
    return min([visible or 1, *shares, *granted[:1]])


def allocated_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in _cgroup_limits("memory", name)]
    cpus = _granted("SLURM_CPUS_ON_NODE") or [allocated_threads()]
    limits += [size * MEGABYTE for size in _granted("SLURM_MEM_PER_NODE")]
    limits += [size * MEGABYTE * cpus[0] for size in _granted("SLURM_MEM_PER_CPU")]
    return min(limits)


def budget() -> Budget:
    """The running command's budget; outside a command, one thread and the job's memory."""
    return _budget.get(None) or Budget(1, allocated_memory(), Pool(1))


@contextmanager
def spending(threads: int | None = None, memory: str | int | None = None) -> Iterator[Budget]:
    """Set the budget for the code inside."""
    count = threads or allocated_threads()
    size = allocated_memory() if memory is None else parse_size(memory)
    token = _budget.set(current := Budget(count, size, Pool(count)))
    try:
        yield current
    finally:
        _budget.reset(token)
        current.pool.close()


@contextmanager
def on_one_thread() -> Iterator[None]:
    token = _budget.set(replace(budget(), threads=1, idle=[]))
    try:
        yield
    finally:
        _budget.reset(token)


def resident_memory() -> int:
    """Bytes that the process holds now, where the system tells."""
    with suppress(FileNotFoundError), open("/proc/self/statm", "rb", buffering=0) as status:
        return int(status.read(256).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


def return_memory() -> None:
    """Give the system what has been freed. Arrow's allocator and glibc's would each keep theirs."""
    import ctypes

    import pyarrow as pa

    pa.mimalloc_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def peak_memory() -> int:
    """The most bytes that the process has held. On Linux, getrusage would count its parent's."""
    status = Path("/proc/self/status")
    if found := status.exists() and re.search(rb"VmHWM:\s*(\d+)", status.read_bytes()):
        return 1024 * int(found[1])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def spare_memory() -> int:
    """What a method may fill by choice. Room is left to compile a kernel that is not cached."""
    current = budget()
    may_compile = "numba" not in sys.modules and current.plan.has_room(COMPILER_BYTES)
    return current.memory - resident_memory() - SLACK_BYTES - COMPILER_BYTES * may_compile


def sizes_found(**sizes: int) -> None:
    """Give the command's plan some of its `Sizes`, now that they are known. It may refuse."""
    budget().plan.revise(sizes)


def require_memory(size: float, purpose: str) -> None:
    """Refuse now if `size` more bytes would pass the budget: for what only the data can tell."""
    total = size + resident_memory()
    budget().plan.require(total, purpose, total)


def require_compiler() -> None:
    """The compiler stays in memory, so it comes on top of all that is planned."""
    plan, resident = budget().plan, resident_memory()
    total = max(plan.peak, resident) + COMPILER_BYTES
    plan.require(total, "A first run, which compiles its kernels,", max(plan.peak, resident))
    plan.program += COMPILER_BYTES


def threads_within_memory(size: float, reserve: float = 0) -> int:
    """How many threads can each take `size` bytes, and leave `reserve`. At least one.

    Within a map it is one, since every item would count on the same memory.
    """
    current = _budget.get(None)
    if current is None or current.threads < max(2, current.pool.threads):
        return 1
    return max(1, min(current.threads, int((spare_memory() - reserve) // max(size, 1))))


def parallel_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = sys.maxsize
) -> list[Outcome]:
    """`work` on each item, in order. Fewer `at_once` than threads share them, to map again with.

    Kernels, BLAS and Arrow release the GIL. BLAS is held to one thread, so that no sum depends on
    `--threads`: split large products here, into pieces whose sizes are fixed.
    """
    current, items = _budget.get(None), list(items)
    if current is None or (at_once := min(at_once, len(items))) < 2:
        return [work(item) for item in items]
    borrowed: Idle = []
    with suppress(IndexError):
        while current.idle and current.threads + len(borrowed) < at_once:
            borrowed.append(current.idle.pop())
    if (threads := current.threads + len(borrowed)) == 1:
        return [work(item) for item in items]
    at_once = min(at_once, threads)
    token = _budget.set(Budget(threads // at_once, current.memory, current.pool, current.plan))
    try:
        return current.pool.map(work, items, at_once)
    finally:
        _budget.reset(token)
        current.idle.extend(borrowed)


def run_each(*tasks: Callable[[], Any]) -> list[Any]:
    """Unlike tasks, side by side."""
    return parallel_map(lambda task: task(), tasks)


def share_out(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """As many items as divide evenly get a thread each. The rest then share the threads."""
    dealt = len(items) - len(items) % budget().threads
    return parallel_map(work, items[:dealt]) + parallel_map(work, items[dealt:])


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def thread_spans(count: int, multiple: int = 1, most: int = sys.maxsize) -> list[slice]:
    """range(count) cut into one slice per thread, for work whose result no cut can change."""
    current = _budget.get(None)
    threads = current.threads + len(current.idle) if current else 1
    units = -(-count // multiple)
    pieces = max(1, min(threads, most, units))
    ends = [min(count, units * piece // pieces * multiple) for piece in range(pieces + 1)]
    return [*map(slice, ends, ends[1:])] if count else []
