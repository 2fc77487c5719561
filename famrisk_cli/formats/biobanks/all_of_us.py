"""Family history from All of Us survey answers: a row per ticked box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Floats, positions, whole
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError
from famrisk_cli.formats.people import require_numbered, samples_of
from famrisk_cli.formats.tables.table import read_table
from famrisk_cli.messages import note, some, warn
from famrisk_cli.options.declare import File

PERSON = "person_id"
# As in OMOP's `observation` table, and as the Dataset Builder's survey table has them.
QUESTION = ("observation_source_concept_id", "question_concept_id")
ANSWER = ("value_source_concept_id", "answer_concept_id")
# Skipped, "don't know" and "prefer not to answer"; 0 is OMOP's "no matching concept".
NON_ANSWERS = (903096, 903087, 903079, 0)


@dataclass(frozen=True)
class Concepts:
    """The questions that screen for a disease, and each relative's answers for having it.

    The older survey has no such screen: it has `own_questions`, one for each relative.
    """

    screens: Sequence[int]
    relatives: Mapping[str, Sequence[int]]
    own_questions: Mapping[str, Sequence[int]] = field(default_factory=dict)


TYPE_2_DIABETES = Concepts(
    [43528678],
    {"mother": [43529937], "father": [43529935], "sibling": [43529938]},
    {"mother": [43528944], "father": [43528675], "sibling": [702783]},
)


def _own_questions(
    concepts: Concepts, questions: Floats, ticks: Mapping[str, Flags]
) -> dict[str, list[int]]:
    """The questions about one relative: those known to be, and screens that only they are in."""
    own = {name: [*concepts.own_questions.get(name, ())] for name in ticks}
    for screen in concepts.screens:
        named = [name for name, rows in ticks.items() if screen in questions[rows]]
        known = [name for name in ticks if screen in TYPE_2_DIABETES.own_questions[name]]
        if len(about := known or named) == 1:
            own[about[0]].append(screen)
    return own


def read_all_of_us(file: File, concepts: Concepts) -> tuple[Samples, dict[str, Floats]]:
    """Everyone in the file, and the columns of their history table.

    No row says that a relative is unaffected. That is inferred for people who answered the older
    survey's question on that relative, or a screening question and then which relatives they meant.
    """
    table = read_table(file, [PERSON], wanted={PERSON, *QUESTION, *ANSWER}.__contains__)
    table.require(PERSON)
    require_numbered(table)
    questions, answers = (table.numbers(table.require(*names)) for names in (QUESTION, ANSWER))
    ids = samples_of(table).iid
    samples = Samples(None, whole(pc.unique(ids)), str(table.path))
    person = positions(ids, samples.iid)

    def anyone_with(rows: Flags) -> Flags:
        return np.bincount(person[rows], minlength=len(samples)) > 0

    answered = ~(np.isnan(answers) | np.isin(answers, NON_ANSWERS))
    ticks = {name: np.isin(answers, codes) for name, codes in concepts.relatives.items()}
    ticked = np.any(list(ticks.values()), axis=0)
    own = _own_questions(concepts, questions, ticks)
    on_one_relative = np.isin(questions, [each for ids in own.values() for each in ids])
    screens = np.isin(questions, concepts.screens) & ~on_one_relative
    screened, took_older = anyone_with(screens & answered), anyone_with(on_one_relative & answered)
    if not (screened | took_older).any():
        raise InputError(
            f"{table.path} has no answer to the screening question {some(concepts.screens)}, so "
            "nobody without history can be told from those who were not asked. Export its rows "
            "too, or check --screen-concept."
        )
    # The question "who had it?" is known by its answers, which the old and new surveys share.
    asks_who = np.isin(questions, questions[ticked & ~screens & ~on_one_relative])
    withheld = anyone_with(asks_who & ~answered) & ~anyone_with(asks_who & answered)
    note(
        f"{screened.sum():,} of {len(samples):,} people answered the screening question, and "
        f"{took_older.sum():,} the older survey's questions on each relative; "
        f"{withheld.sum():,} did not say which relatives were affected."
    )
    for name in (name for name, rows in ticks.items() if not rows.any()):
        warn(f"Nobody has the answer {some(concepts.relatives[name])} ({name}). Check the ID.")
    columns = {}
    for name, rows in ticks.items():
        was_asked = (screened & ~withheld) | anyone_with(np.isin(questions, own[name]) & answered)
        columns[name] = np.select([anyone_with(rows), was_asked], [1.0, 0.0], np.nan)
    return samples, columns
