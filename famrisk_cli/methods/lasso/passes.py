"""Running many fits together, so that they share each pass over the genome.

A job is a generator. It yields residuals, and is sent their products with every variant. It keeps
what it must not lose in a dictionary, which is at once its checkpoint and its result.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.panels import (
    PEOPLE_MULTIPLE,
    Panels,
    aligned_zeros,
    panel_lanes,
    round_up,
)
from famrisk_cli.jobs import Checkpoint, joined_states, split_states
from famrisk_cli.messages import note, progress
from famrisk_cli.methods.lasso.store import Store
from famrisk_cli.resources import (
    budget,
    format_size,
    parallel_map,
    require_memory,
    spare_memory,
)

Result = TypeVar("Result")
# A variants x 4 coding, and lanes x people of residuals in the same precision.
Request = tuple[Floats, Floats]
Passes = Generator[Request, Floats, Result]
Record = dict[str, Any]
Job = Callable[[Store, Record], Passes[None]]

LANES = 8
# Up to the usual number of folds, sharing a pass saves more than holding a working set does.
USUAL_JOBS, MAX_JOBS = 5, 20
# Measured sizes of the arrays behind a job that waits for a pass, and one that is being solved.
WAITING_PERSON_NUMBERS, WAITING_VARIANT_NUMBERS = 30, 16
SOLVING_PERSON_BYTES, SOLVING_TERM_BYTES, SOLVING_VARIANT_BYTES = 600, 40, 350
WORKING_VARIANT_BYTES = 3000


def solving_bytes(people: int, terms: int, working: int) -> int:
    """The memory of one fit on a working set, besides the genotypes."""
    per_person = SOLVING_PERSON_BYTES + SOLVING_TERM_BYTES * terms
    return people * per_person + working * WORKING_VARIANT_BYTES


@dataclass(frozen=True, eq=False)
class Runner:
    """Runs `together` jobs at a time."""

    store: Store
    together: int
    checkpoint: Checkpoint

    @staticmethod
    def within_memory(store: Store, terms: int, itemsize: int, checkpoint: Checkpoint) -> "Runner":
        """Hold the genotypes if there is room; else only each working set in its turn.

        `itemsize` is that of the most precise fit's numbers.
        """
        people, variants = store.matrix.shape
        waiting = itemsize * (people * WAITING_PERSON_NUMBERS + variants * WAITING_VARIANT_NUMBERS)
        fixed = variants * SOLVING_VARIANT_BYTES
        least = waiting + fixed + solving_bytes(people, terms, min(variants, people // 4))
        require_memory(least + store.scratch_bytes, "The LASSO")
        usual = fixed + solving_bytes(people, terms, min(variants, people // 8))
        room = (spare_memory() - usual - store.scratch_bytes) // waiting
        together = int(np.clip(max(min(room, USUAL_JOBS), room // 4), 1, MAX_JOBS))
        solving = fixed + solving_bytes(people, terms, min(variants, 3 * people))
        reserve = together * waiting + min(together, budget().threads) * solving
        if store.matrix.nbytes + reserve + store.scratch_bytes < spare_memory():
            store = store.holding(np.arange(variants), 0)
        else:
            size = format_size(store.matrix.nbytes)
            note(f"The genotypes ({size}) leave too little memory, so each pass reads them.")
        return Runner(store, together, checkpoint)

    def _pass(self, requests: Sequence[Request]) -> list[Floats]:
        """Panels have one width, so that no job's sums depend on which others are running."""
        answers: dict[int, Floats] = {}
        for dtype in {coding.dtype for coding, _ in requests}:
            jobs = [job for job, (coding, _) in enumerate(requests) if coding.dtype == dtype]
            lanes = [(requests[job][0], lane) for job in jobs for lane in requests[job][1]]
            gradients = self._gradients(lanes, dtype)
            ends = np.cumsum([len(requests[job][1]) for job in jobs])
            answers |= zip(jobs, np.split(gradients, ends[:-1]), strict=True)
        return [answers[job] for job in range(len(requests))]

    def _gradients(self, lanes: Sequence[Request], dtype: np.dtype) -> Floats:
        people, variants = self.store.matrix.shape
        width = panel_lanes(2, dtype)
        shape = (-(-len(lanes) // width), round_up(people, PEOPLE_MULTIPLE), width)
        panels = Panels(aligned_zeros(shape, dtype), people, len(lanes))
        for column, (_, residuals) in enumerate(lanes):
            panels.column(column)[:] = residuals
        return self.store.gradients(np.arange(variants), [coding for coding, _ in lanes], panels)

    def _advance(
        self, running: dict[int, Passes[None]], answers: dict[int, Floats]
    ) -> dict[int, Request]:
        """Take each job to its next request. Those that end make none."""

        def advance(job: int) -> Request | None:
            try:
                return running[job].send(answers.pop(job)) if job in answers else next(running[job])
            except StopIteration:
                return None

        # Unless the genotypes are held, each job in turn has the memory for its working set.
        found = parallel_map(advance, running, 1 if self.store.block is None else len(running))
        return {job: request for job, request in zip(running, found, strict=True) if request}

    def run(self, label: str, jobs: Sequence[Job]) -> list[Record]:
        """Each job's record. `label` names the progress bar and the checkpoints."""
        finished = self.checkpoint.once(f"{label}, done", lambda: self._run(label, jobs))
        return split_states(finished, len(jobs))

    def _run(self, label: str, jobs: Sequence[Job]) -> Record:
        records = split_states(self.checkpoint.load(label) or {}, len(jobs))
        queue = [job for job, record in enumerate(records) if "done" not in record]
        running: dict[int, Passes[None]] = {}
        answers: dict[int, Floats] = {}
        with progress(label, len(queue)) as advance:
            while queue or running:
                while queue and len(running) < self.together:
                    job = queue.pop(0)
                    running[job] = jobs[job](self.store, records[job])
                requests = self._advance(running, answers)
                for job in running.keys() - requests.keys():
                    records[job]["done"] = True
                    del running[job]
                    advance(1)
                self.checkpoint.save(label, lambda: joined_states(records))
                answers = dict(zip(requests, self._pass([*requests.values()]), strict=True))
        return joined_states(records)
