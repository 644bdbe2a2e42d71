"""Classes that put Tilemma's methods before those of a model's own class."""

from functools import cache
from typing import Any


@cache
def mixed(mixin: type, base: type) -> Any:
    """It keeps the base's name, by which Transformers and accelerate find modules."""

    def reduce(module: Any, protocol: Any) -> Any:
        return _blank, (mixin, base), module.__getstate__()

    members = {"__module__": mixin.__module__, "__reduce_ex__": reduce, "_own_class": base}
    return type(base.__name__, (mixin, base), members)


def _blank(mixin: type, base: type) -> Any:
    return object.__new__(mixed(mixin, base))
