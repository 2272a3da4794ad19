"""A forked child inherits the driver's locks but not its threads. It would hang on use, and crash on exit."""

import ctypes
import os

import wgpu

from gpuconv.errors import Error

_users: set[int] = set()


def claim_driver() -> None:
    _users.add(os.getpid())
    if len(_users) > 1:
        raise Error(
            "this process was forked after gpuconv had opened the GPU, so it cannot use it. "
            "Start workers with multiprocessing.get_context('spawn')."
        )


def disown_driver() -> None:
    """From now on, none of the driver's objects is released."""
    for kind in wgpu.GPUObjectBase, wgpu.GPUAdapter, wgpu.GPUCanvasContext:
        kind.__del__ = lambda self: None


def _leave_driver_to_parent() -> None:
    """Keep the child from shutting down what is its parent's."""
    if not _users:
        return
    disown_driver()
    # Mesa's exit handler joins threads that the child lacks. The newest handler runs first, once Python has
    # flushed and closed its own files, and this one leaves with the status that glibc passes it.
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_driver_to_parent)
