"""The functions of `pyarrow.compute`, each looked up when it is first called.

That module writes the help of some 300 functions as it is imported, which is a tenth of a short
run. Arrow's own `take`, `filter` and `cast` methods import it too.
"""

from collections.abc import Callable
from typing import Any

from pyarrow import _compute


def cast(values: Any, kind: Any, safe: bool = True) -> Any:
    options = _compute.CastOptions.safe if safe else _compute.CastOptions.unsafe
    return _compute.call_function("cast", [values], options(kind))


def __getattr__(name: str) -> Callable[..., Any]:
    try:
        function = _compute.get_function(name.removesuffix("_"))
    except KeyError:
        raise AttributeError(f"Arrow has no function {name!r}") from None
    options_class: Any = getattr(_compute, function._doc.options_class, None)

    def call(*arguments: Any, **named: Any) -> Any:
        """Whatever follows the columns makes up the options."""
        count = len(arguments) if function.arity is Ellipsis else function.arity
        columns, rest = arguments[:count], arguments[count:]
        return function.call(columns, options_class(*rest, **named) if rest or named else None)

    return globals().setdefault(name, call)
