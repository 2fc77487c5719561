"""A cached property for objects that work on different threads."""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    def cached_property(function):
        """Python 3.11 gives all the instances one lock, so that they would compute in turn."""
        unlocked = functools.cached_property(function)
        unlocked.lock = nullcontext()
        return unlocked
