"""Keeping what was made from a model for as long as the model stays as it is."""

import weakref
import zlib
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np

from gpuconv.nn.parameter import Parameter
from gpuconv.nn.tree import ModuleTree

Entry = TypeVar("Entry")

METADATA = {"class_names", "input_shapes", "image_format", "seen_photos"}
"""The attributes of a model that its program does not depend on."""

# A longer list that holds no module is data, and looking through it would slow every call.
_MOST_SETTINGS = 64
_MOST_ARRAY_VALUES = 1 << 20


class _Edition:
    """A model's layers and their settings at one moment."""

    def __init__(self, model: ModuleTree) -> None:
        modules = [module for _, module in model.named_modules()]
        self._containers = [container for module in modules for container in _containers(module)]
        # Held so that no other object can take the id of one.
        self._items = [[*_items(x)] for x in self._containers if not isinstance(x, np.ndarray)]
        self._parameters = list(model.parameters())
        # A model owns its plans, and a cycle would keep their memory until Python next collects.
        self._modules = [weakref.proxy(model), *modules[1:]]
        self._marks = self._current_marks()

    def is_current(self) -> bool:
        return self._marks == self._current_marks()

    def _current_marks(self) -> tuple[object, ...]:
        return (
            [module.revision for module in self._modules],
            [(x.trainable, x.frozen, x.rate_scale, x.decay_scale, x.max_norm) for x in self._parameters],
            [_mark(container) for container in self._containers],
        )


def _mark(container: Any) -> object:
    is_array = isinstance(container, np.ndarray)
    return zlib.crc32(container.tobytes()) if is_array else [*map(id, _items(container))]


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _containers(module: ModuleTree) -> Iterator[Any]:
    """The lists, dicts, arrays and records of layers or settings, which can change with no assignment."""
    waiting, seen = [value for name, value in vars(module).items() if name not in METADATA], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Namespace | SimpleNamespace) or (
            is_dataclass(value) and not isinstance(value, ModuleTree | type)
        ):
            is_fixed = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
            value = None if is_fixed else getattr(value, "__dict__", None)
        if isinstance(value, np.ndarray) and value.size <= _MOST_ARRAY_VALUES:
            yield value
        if isinstance(value, list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            if len(value) <= _MOST_SETTINGS or any(
                isinstance(item, ModuleTree | Parameter | list | dict) for item in _items(value)
            ):
                waiting += _items(value)
                if not isinstance(value, tuple):
                    yield value


class Recent(Generic[Entry]):
    """The last few things made from a model. They may hold device memory, so the oldest are dropped."""

    def __init__(self, capacity: int) -> None:
        self.entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._capacity = capacity
        self._edition: _Edition | None = None

    def find(self, key: Hashable) -> Entry | None:
        """None if there is none, or if a layer has since been replaced or reconfigured."""
        if key not in self.entries or not self.is_current():
            return None
        self.entries.move_to_end(key)
        return self.entries[key]

    def add(self, key: Hashable, model: ModuleTree, make: Callable[[], Entry]) -> Entry:
        if not self.is_current():
            self.entries.clear()
        if len(self.entries) == self._capacity:
            self.entries.popitem(last=False)
        self.entries[key] = entry = make()
        # Tracing may itself change the model, so this comes after it.
        self._edition = _Edition(model)
        return entry

    def is_current(self) -> bool:
        return self._edition is not None and self._edition.is_current()
