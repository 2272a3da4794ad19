"""The functions of several tensors, and those that PyTorch keeps in `torch.nn.functional`."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from gpuconv.arguments import number, one_of
from gpuconv.errors import Error
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, apply, operation, record
from gpuconv.primitives import elementwise, resizing, selecting
from gpuconv.primitives.base import SomeAxes

PADDING_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@operation
def concat(tensors: Sequence[Traced], axis: int | None = None, *, dim: int | None = None) -> Traced:
    """Join tensors along an axis, which PyTorch calls `dim`: by default, the channels."""
    if isinstance(tensors, Traced):
        raise Error("nn.concat takes a list of tensors: nn.concat([a, b])")
    return record(
        selecting.Concat,
        *tensors,
        axis=next((given for given in (axis, dim) if given is not None), "channels"),
    )


@operation
def stack(tensors: Sequence[Traced], dim: int = 0) -> Traced:
    """Join tensors of one shape along a new axis."""
    return concat([x.unsqueeze(dim) for x in tensors], dim)


@operation
def maximum(*tensors: Any) -> Traced:
    """The largest of the tensors at each element. Among equals, the gradient goes to the first."""
    result: Traced = reduce(partial(apply, "maximum"), tensors)
    return result


@operation
def minimum(*tensors: Any) -> Traced:
    """The smallest of the tensors at each element. Among equals, the gradient goes to the first."""
    result: Traced = reduce(partial(apply, "minimum"), tensors)
    return result


def where(condition: Traced, input: Any, other: Any) -> Traced:  # noqa: A002
    """`input` where the condition is not 0, and `other` elsewhere."""
    return apply("where", condition, input, other)


@operation
def one_hot(tensor: Traced, num_classes: int) -> Traced:
    """Class numbers (...) -> (..., num_classes)."""
    return record(selecting.OneHot, tensor, classes=num_classes)


@operation
def pad(input: Traced, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Traced:  # noqa: A002
    """`pad` holds what goes before and after the last axis, then the one before it, and so on.

    For an image (N, H, W, C) that is (0, 0, left, right, top, bottom). The modes are "constant", "reflect",
    "replicate" and "circular".
    """
    if len(pad) % 2:
        raise Error(f"pad takes two amounts for each axis, not {len(pad)} in all")
    return padded(
        input, [*pad[::2], *pad[1::2]], tuple(range(-1, -1 - len(pad) // 2, -1)), mode, value or 0.0
    )


def padded(x: Traced, amounts: Sequence[int], axes: SomeAxes, mode: str, value: float = 0.0) -> Traced:
    mode = PADDING_MODES[one_of("mode", mode, PADDING_MODES)]
    return record(selecting.Pad, x, value, amounts=amounts, axes=axes, mode=mode)


@operation
def interpolate(
    input: Traced,  # noqa: A002
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Traced:
    """Resize images or signals, as `Upsample` does. `size` may come from another tensor's shape."""
    sizes, factors = (
        given if isinstance(given, Sequence) else [given] * (given is not None)
        for given in (size, scale_factor)
    )
    if bool(sizes) == bool(factors):
        raise Error("give either size or scale_factor")
    options = {"align_corners": bool(align_corners), "recomputes_factors": bool(recompute_scale_factor)}
    return record(resizing.Upsample, input, sizes=sizes, factors=factors, mode=mode, **options)


@operation
def scaled_dot_product_attention(
    query: Traced,
    key: Traced,
    value: Traced,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Traced:
    """softmax(query @ key.mT * scale + attn_mask) @ value, on (N, ..., tokens, features).

    A mask that is a comparison or an array of bool says where attention is allowed. Any other is added.
    Dropout acts only in training.
    """
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        if attn_mask is not None:
            raise Error("give either attn_mask or is_causal")
        attn_mask = np.tri(int(query.shape[-2]), int(key.shape[-2]), dtype=bool)
    if attn_mask is not None:
        scores = where(attn_mask, scores, -np.inf) if _is_boolean(attn_mask) else scores + attn_mask
    weights = scores.softmax(-1)
    if dropout_p:
        weights = record(elementwise.Dropout, weights, p=number("dropout_p", dropout_p, 0, 1))
    return weights @ value


def _is_boolean(mask: Any) -> bool:
    """Traced tensors have no types, so it is told by how the mask was made."""
    if not isinstance(mask, Traced):
        return isinstance(mask, np.ndarray) and mask.dtype == bool
    tape = current_tape()
    made = tape.instructions[mask.number_on(tape)]
    while len(made.inputs) == 1 and made.primitive != elementwise.Elementwise.name:
        made = tape.instructions[made.inputs[0]]
    return str(made.attributes.get("function")).startswith(("less", "greater", "equal", "logical"))
