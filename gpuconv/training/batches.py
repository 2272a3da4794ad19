"""From arrays or an iterable to this rank's part of each batch, fetched ahead on a thread."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.arguments import blame, whole
from gpuconv.errors import Error
from gpuconv.gpu.interrupts import heed_interrupt, uninterrupted
from gpuconv.graph import ceil_div
from gpuconv.nn.samples import Samples, check_finite
from gpuconv.training.examples import Examples, Inputs, as_examples, fingerprint, is_lazy

Data = tuple[Inputs, Inputs] | Iterable[tuple[Inputs, Inputs]]
"""All samples as (x, y), or batches of that form."""
Rows = range | NDArray[np.intp]

_AHEAD = 2
_HEEDING_SECONDS = 0.05


class Part(NamedTuple):
    """Which of the ranks that share each batch this is."""

    rank: int = 0
    ranks: int = 1


class Batch(NamedTuple):
    examples: Examples
    """This rank's part. If there is none left for it, one sample that counts for nothing."""
    samples: int
    """How many of those count."""
    first_sample: int
    targets: tuple[Samples, ...]
    """Of the whole batch."""
    capacity: int
    """The batch size of this rank's plan."""
    digest: int = 0
    """Of the whole batch, where ranks could hold different ones."""

    @property
    def length(self) -> int:
        """Of the whole batch."""
        return len(self.targets[0])

    @classmethod
    def whole(cls, examples: Examples, rows: Rows, capacity: int, part: Part) -> "Batch":
        """Of examples that are one batch already, as the user made it on this rank."""
        digest = sum(int(fingerprint(array)[:12], 16) for array in examples.arrays) if part.ranks > 1 else 0
        return cls.of(examples, rows, capacity, part)._replace(digest=digest)

    @classmethod
    def of(cls, examples: Examples, rows: Rows, capacity: int, part: Part) -> "Batch":
        """Only this rank's rows are read. A range gives views of them, and an array gives copies."""
        each, extra = divmod(len(rows), part.ranks)
        first, samples = part.rank * each + min(part.rank, extra), each + (part.rank < extra)
        own = rows[first : first + samples] if samples else rows[:1]
        taken = examples.each(lambda array: _take(array, own))
        for array, values in zip(examples.arrays, taken.arrays, strict=True):
            if is_lazy(array):
                check_finite("a batch", values)
        targets = (
            taken.targets if part.ranks == 1 else tuple(_take(array, rows) for array in examples.targets)
        )
        return cls(taken, samples, first, targets, ceil_div(capacity, part.ranks))


def _take(array: Samples, rows: Rows) -> Samples:
    return array[rows.start : rows.stop] if isinstance(rows, range) else array[rows]


class _Fetcher:
    """Ctrl-C inside a pool's own code can leave one of its locks held, so it is put off."""

    def __init__(self, source: Iterator[Batch], lead: int) -> None:
        self._fetch, self._lead = partial(next, source, None), lead
        self._pool = ThreadPoolExecutor(1, "gpuconv-prefetch")
        self._ahead: deque[Future[Batch | None]] = deque()

    @uninterrupted()
    def take(self) -> Batch | None:
        heed_interrupt()
        self._ahead.extend(self._pool.submit(self._fetch) for _ in range(self._lead - len(self._ahead)))
        while not wait([self._ahead[0]], _HEEDING_SECONDS).done:
            heed_interrupt()
        if (batch := self._ahead.popleft().result()) is not None:
            self._ahead.append(self._pool.submit(self._fetch))
        return batch

    @uninterrupted()
    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        # The pool's thread and queue have finalisers too.
        del self._pool, self._ahead


class Batches(ABC):
    examples: Examples
    """All that are known before training: for an iterable, its first batch."""
    batch_size: int
    length: int | None
    """The batches in an epoch, if that is known."""
    is_stream: bool
    is_single_use = False

    @property
    def is_read_late(self) -> bool:
        """Whether some targets are unknown, and so unchecked, until their batch is fetched."""
        return self.is_stream or any(map(is_lazy, self.examples.targets))

    def epoch(
        self,
        number: int,
        part: Part,
        seed: int | None = None,
        start: int = 0,
        most: int | None = None,
        accumulate: int = 1,
    ) -> Generator[Batch, None, None]:
        """At most `most` batches from number `start` on, a step's worth ahead. A `seed` shuffles arrays."""
        fetcher = _Fetcher(islice(self._batches(number, part, seed, start), most), max(_AHEAD, accumulate))
        try:
            yield from iter(fetcher.take, None)
        finally:
            fetcher.close()

    @abstractmethod
    def _batches(self, number: int, part: Part, seed: int | None, start: int) -> Iterator[Batch]: ...

    @abstractmethod
    def identity(self) -> str:
        """Text that changes with the data, as far as that can be known."""

    def _form(self) -> str:
        return " and ".join(str(array.shape[1:]) for array in self.examples.inputs)


class _Arrays(Batches):
    is_stream = False

    def __init__(self, examples: Examples, batch_size: int, wrap_to: int | None) -> None:
        self.examples = examples
        self._wraps_around = wrap_to is not None
        count = examples.length
        self.batch_size = min(whole("batch_size", batch_size), count)
        self._epoch_samples = count + -count % (self.batch_size * wrap_to) if wrap_to else count
        self.length = ceil_div(self._epoch_samples, self.batch_size)

    def _batches(self, number: int, part: Part, seed: int | None, start: int) -> Iterator[Batch]:
        count, size = self.examples.length, self.batch_size
        order = np.arange(count) if seed is None else np.random.default_rng([seed, number]).permutation(count)
        for first in range(start * size, self._epoch_samples, size):
            places = np.arange(first, min(first + size, self._epoch_samples))
            yield Batch.of(self.examples, order[places % count], size, part)

    def identity(self) -> str:
        x, y = (" ".join(fingerprint(array)[:10] for array in arrays) for arrays in self.examples)
        text = f"{self.examples.length:,} samples of {self._form()}, x {x}, y {y}"
        return f"{text}, wrapping around" if self._wraps_around else text


class _Stream(Batches):
    is_stream = True

    def __init__(self, data: Iterable[Any]) -> None:
        self._data = data
        self.length = len(data) if isinstance(data, Sized) else None
        iterator = iter(data)
        first = list(islice(iterator, 1))
        if not first:
            raise Error("it has no batches. A generator can be used only once.")
        self.examples = _examples_of(first[0], 0).each(lambda array: array[np.arange(len(array))])
        self.batch_size = self.examples.length
        self.is_single_use = isinstance(data, Iterator)
        # An iterator cannot start again, so the batch that was looked at is put back.
        self._begun = chain(first, iterator) if self.is_single_use else None

    def _batches(self, number: int, part: Part, seed: int | None, start: int) -> Iterator[Batch]:
        if hasattr(self._data, "set_epoch"):
            self._data.set_epoch(number - 1)
        source, self._begun = self._begun or self._data, None
        # Begun on the caller's thread: a DataLoader's workers die if a pool's thread forks them.
        items = islice(enumerate(source), start, None)
        return (self._batch_of(_examples_of(item, index), part) for index, item in items)

    def _batch_of(self, examples: Examples, part: Part) -> Batch:
        count = examples.length
        # Doubling keeps the plans few, and a batch's plan the same wherever a run resumes.
        capacity = self.batch_size << (ceil_div(count, self.batch_size) - 1).bit_length()
        # A copy, because the iterable may fill the same arrays again while this batch waits.
        return Batch.whole(examples, np.arange(count), capacity, part)

    def identity(self) -> str:
        return f"{'an iterable of' if self.length is None else self.length} batches of {self._form()}"


def batches_of(data: Any, inputs: int, batch_size: int, wrap_to: int | None = None) -> Batches:
    """For a model with so many `inputs`. `wrap_to` fills an epoch up to a multiple of so many batches."""
    if _is_pair(data) and not _is_batch(data[0], inputs):
        return _Arrays(as_examples(*data), batch_size, wrap_to)
    if not isinstance(data, Iterable) or isinstance(data, str) or hasattr(data, "shape"):
        raise Error(
            "it must be a pair of arrays (x, y), as in fit((x, y), epochs=10), or an iterable of pairs"
        )
    if wrap_to:
        raise Error("wrap_around needs all samples as (x, y). An iterable makes its own batches.")
    return _Stream(data)


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2


def _is_batch(item: Any, inputs: int) -> bool:
    """Tells the first of two batches from the x of (x, y)."""
    if not _is_pair(item):
        return False
    return isinstance(item[0], tuple) or (inputs == 1 and len(getattr(item[0], "shape", ())) > 1)


def _examples_of(item: Any, index: int) -> Examples:
    with blame(f"batch {index}"):
        if not _is_pair(item):
            raise Error("it is not a pair of arrays (x, y). Pass one such pair, or an iterable of them.")
        return as_examples(*item)
