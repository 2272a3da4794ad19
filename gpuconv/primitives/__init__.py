"""The vocabulary of programs. Importing a module here adds its primitives to `base.PRIMITIVES`."""

from gpuconv.primitives import (  # noqa: F401
    elementwise,
    host,
    losses,
    norms,
    products,
    rearranging,
    reductions,
    resizing,
    selecting,
    windows,
)
