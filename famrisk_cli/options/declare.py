"""How options are declared: annotated fields of a frozen dataclass.

The command line, the Python functions, the log and the command reference are all derived from them.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal, get_args, get_origin

from famrisk_cli.errors import UsageError

File = str | os.PathLike[str]
Files = File | Sequence[File]
Names = str | Sequence[str]
Numbers = float | Sequence[float]

LONGEST_RANGE = 10_000


@dataclass(frozen=True)
class Option:
    """Help and limits. `low` and `high` are allowed values; `above` and `below` are not."""

    help: str
    metavar: str | None = None
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    positional: bool = False


@dataclass(frozen=True)
class Declared:
    """One field of an options class, taken apart."""

    name: str
    option: Option
    alternatives: tuple[Any, ...]
    default: Any

    @property
    def flag(self) -> str:
        if self.option.positional:
            return self.option.metavar or self.name
        return "--" + self.name.replace("_", "-")

    @property
    def required(self) -> bool:
        return self.default is MISSING

    @property
    def repeatable(self) -> bool:
        return any(get_origin(kind) is Sequence for kind in self.alternatives)

    @property
    def is_file(self) -> bool:
        return os.PathLike[str] in self.alternatives

    @property
    def choices(self) -> tuple[str, ...]:
        first = self.alternatives[0]
        return get_args(first) if get_origin(first) is Literal else ()

    def check(self, value: Any) -> None:
        limits = self.option
        if self.choices and value not in self.choices:
            raise UsageError(f"{self.flag} is {value!r}; choose from {', '.join(self.choices)}.")
        for words, limit, holds in (
            ("at least", limits.low, lambda limit: value >= limit),
            ("at most", limits.high, lambda limit: value <= limit),
            ("above", limits.above, lambda limit: value > limit),
            ("below", limits.below, lambda limit: value < limit),
        ):
            if limit is not None and not holds(limit):
                raise UsageError(f"{self.flag} is {value}; it must be {words} {limit:,}.")


def declared(options_class: type) -> list[Declared]:
    """The fields of an options class: its own first, then those of each group that it inherits."""
    by_name = {field.name: field for field in fields(options_class)}
    order = [
        name for base in options_class.__mro__ for name in getattr(base, "__annotations__", ())
    ]
    found = []
    for field in (by_name[name] for name in dict.fromkeys(order) if name in by_name):
        kind, option = get_args(field.type)
        alternatives = (kind,) if get_origin(kind) in (None, Literal) else get_args(kind)
        found.append(Declared(field.name, option, alternatives, field.default))
    return found


def given(options: Any, group: type) -> list[Declared]:
    """The group's options that are not at their defaults."""
    return [field for field in declared(group) if getattr(options, field.name) != field.default]


def listed(value: Any) -> list[Any]:
    """The values of an option, whether it was given never, once or many times."""
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def command_line(options: Any) -> list[str]:
    """The arguments that give these options in a shell."""
    words = []
    for field in given(options, type(options)):
        value = getattr(options, field.name)
        if isinstance(value, bool):
            words.append(field.flag if value else f"--no-{field.flag[2:]}")
        elif field.option.positional:
            words += map(str, listed(value))
        else:
            words += [word for item in listed(value) for word in (field.flag, str(item))]
    return words


def expand_range(text: str) -> list[str]:
    """`chr{1:3}` is chr1, chr2 and chr3."""
    found = re.search(r"\{(\d+):(\d+)\}", text)
    if not found:
        return [text]
    numbers = range(int(found[1]), int(found[2]) + 1)
    if not 0 < len(numbers) <= LONGEST_RANGE:
        raise UsageError(f"The range in {text} must rise, by at most {LONGEST_RANGE:,} steps.")
    return [text.replace(found[0], str(number)) for number in numbers]


def expand_names(names: Names | None) -> list[str]:
    """The names in lists such as `age,sex,PC{1:20}`, each once."""
    parts = (part.strip() for text in listed(names) for part in text.split(","))
    return list(dict.fromkeys(name for part in parts if part for name in expand_range(part)))
