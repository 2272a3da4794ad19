"""The processes of an MPI job. Without a launcher there is one, and mpi4py is never imported.

Every exchange starts with a roll call, which a failing or exiting rank answers too. So the others learn
why it stopped, instead of waiting for it forever.
"""

import atexit
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import DivergedError, Error
from gpuconv.gpu import Device, DeviceChoice, devices, open_device
from gpuconv.graph import Array

Value = TypeVar("Value")

# Set by MPICH's launchers and by Open MPI's.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_MOST_NUMBERS = 19
_LONGEST_NAP = 0.01
_EXITED, _FAILED, _DIVERGED = "has exited", "failed", "diverged"


class _World:
    def __init__(self, launched: int) -> None:
        try:
            from mpi4py import MPI
            from mpi4py.util import pkl5
        except (ImportError, RuntimeError) as error:
            raise Error(
                f"{launched} ranks were started, but MPI does not load ({str(error).splitlines()[0]}). "
                'Install it with: pip install "gpuconv[mpi]" mpich'
            ) from error
        self.mpi = MPI
        self.comm = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        if self.comm.size != launched:
            raise Error(
                f"the launcher started {launched} ranks, but MPI sees {self.comm.size}. "
                f"Use the mpiexec that belongs to {MPI.get_vendor()[0]}, which mpi4py has loaded."
            )
        self.local_rank = self.comm.Split_type(MPI.COMM_TYPE_SHARED).rank
        self.known_to_all: BaseException | None = None
        self._broken: str | None = None
        atexit.register(self.announce, _EXITED)

    def meet(self, purpose: str, numbers: Sequence[float] = (), detail: str = "") -> NDArray[np.float64]:
        """Each rank's numbers, once all have come for the same purpose."""
        if self._broken is not None:
            raise Error(self._broken)
        mine = np.array(
            [zlib.crc32(purpose.encode()), *numbers, *[0] * (_MOST_NUMBERS - len(numbers))], float
        )
        answers = np.empty((self.comm.size, mine.size))
        self._gather(mine, answers)
        if (answers[:, 0] != mine[0]).any():
            self.known_to_all = self._explain(self.comm.allgather((purpose, detail)))
            raise self.known_to_all
        return answers[:, 1 : 1 + len(numbers)]

    def announce(self, purpose: str, detail: str = "") -> None:
        with suppress(Error):
            self.meet(purpose, detail=detail)

    def _gather(self, mine: NDArray[np.float64], answers: NDArray[np.float64]) -> None:
        """MPI's own wait would spin on a core, and be deaf to Ctrl-C."""
        self._request, began = self.comm.Iallgather(mine, answers), time.perf_counter()
        try:
            while not self._request.Test():
                time.sleep(min((time.perf_counter() - began) / 20, _LONGEST_NAP))
        except BaseException:
            from mpi4py.run import set_abort_status

            # A collective cannot be withdrawn, so the job must be aborted when this process exits.
            set_abort_status(130)
            self._broken = "an exchange between the ranks was interrupted. Start the job again."
            raise

    def _explain(self, reasons: Sequence[tuple[str, str]]) -> Error:
        purposes = [purpose for purpose, _ in reasons]
        if _EXITED in purposes:
            self._broken = f"rank {purposes.index(_EXITED)} {_EXITED}, so the others cannot go on"
            return Error(self._broken)
        for number, (purpose, detail) in enumerate(reasons):
            if purpose in {_FAILED, _DIVERGED}:
                return (Error if purpose == _FAILED else DivergedError)(f"rank {number} {purpose}: {detail}")
        other = next(number for number, purpose in enumerate(purposes) if purpose != purposes[0])
        return Error(
            f"rank 0 came to {purposes[0]}, but rank {other} to {purposes[other]}. "
            "Every rank must make the same calls, with the same model and batches."
        )


@cache
def _world() -> _World | None:
    sizes = [os.environ.get(name, "") for name in _SIZE_VARIABLES]
    launched = next((int(size) for size in sizes if size.isdecimal()), 1)
    return _World(launched) if launched > 1 else None


def count() -> int:
    return world.comm.size if (world := _world()) else 1


def rank() -> int:
    return world.comm.rank if (world := _world()) else 0


def broadcast(value: Value) -> Value:
    """Rank 0's value. All ranks must call this."""
    if (world := _world()) is None:
        return value
    world.meet("share a value")
    return cast("Value", world.comm.bcast(value))


def gather(purpose: str, *numbers: float) -> NDArray[np.float64]:
    """A row of each rank's numbers."""
    return world.meet(purpose, numbers) if (world := _world()) else np.array([numbers], float)


def agree_on_batch(digest: int) -> None:
    """Each rank takes its own part of a batch, which adds up to the whole only if all hold the same one."""
    digests = gather("take a batch", digest)[:, 0]
    if (others := np.flatnonzero(digests != digests[0])).size:
        raise Error(
            f"rank {others[0]} was given another batch than rank 0, so some samples would never be seen. "
            "Give every rank the same whole batches: seed their shuffling and augmentation alike, "
            "and do not divide the data among them."
        )


def add_up(values: Array) -> None:
    """Replace the values with their sums over all ranks."""
    if world := _world():
        world.meet(f"add up {values.size:,} gradients")
        world.comm.Allreduce(world.mpi.IN_PLACE, values)


@contextmanager
def together() -> Iterator[None]:
    """An exception inside, on any rank, raises an Error on all the others."""
    world = _world()
    try:
        yield
    except BaseException as error:
        if world is not None and error is not world.known_to_all:
            detail = str(error) if isinstance(error, Error) else repr(error)
            world.announce(_DIVERGED if isinstance(error, DivergedError) else _FAILED, detail)
            world.known_to_all = error
        raise


def own_device(choice: DeviceChoice = None, half: bool = False) -> Device:
    """This rank's turn among the machine's best GPUs, or among choices listed as in "0,2"."""
    if (world := _world()) is None or not isinstance(choice, str | None):
        return open_device(choice, half=half)
    listed = os.environ.get("GPUCONV_DEVICE", "") if choice is None else choice
    choices: Sequence[DeviceChoice] = listed.split(",")
    if not listed and (adapters := devices()):
        # Each graphics API lists the same GPUs again, and a GPU of a lesser kind would set the pace of all.
        best = adapters[0]
        choices = [it for it in adapters if (it.backend, it.kind) == (best.backend, best.kind)]
    return open_device(choices[world.local_rank % len(choices)], half=half)
