"""The classic family: INPUT -> [[CONV -> RELU]*N -> POOL?]*M -> [FC -> RELU]*K -> FC."""

from collections.abc import Callable, Sequence

from gpuconv import nn
from gpuconv.arguments import blame, number, one_of, whole, whole_numbers
from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.models.initial import feature_count, initialised
from gpuconv.models.nin import Preprocessing

_POOLS: dict[str, Callable[[int], nn.Module]] = {
    "max": lambda size: nn.MaxPool2d(size, 2),
    "average": lambda size: nn.AvgPool2d(size, 2),
    "l2": lambda size: nn.LPPool2d(2, size, 2),
}


def convnet(
    shape: Shape,
    classes: int = 10,
    widths: Sequence[int] = (),
    convs: int | Sequence[int] = 1,
    dense: Sequence[int] = (),
    *,
    kernel: int = 3,
    padding: int | str = "same",
    pool: str | None = "max",
    overlap: bool = False,
    dropout: float = 0.0,
    preprocessing: Preprocessing = None,
) -> nn.Sequential:
    """A network for samples of `shape` (H, W, C). With the defaults, it is the linear classifier.

    There is a stage for each of `widths` (M), of `convs` convolutions (N) and a pool of stride 2: "max",
    "average", "l2" or None, 3x3 with `overlap` and otherwise 2x2. `dense` lists the hidden widths (K).
    """
    with blame("convnet"):
        shape, widths = whole_numbers("shape", shape), whole_numbers("widths", widths)
        depths = whole_numbers("convs", convs if isinstance(convs, Sequence) else [convs] * len(widths), 0)
        if len(shape) != 3:
            raise Error(f"shape must be (height, width, channels), not {shape}")
        if len(depths) != len(widths):
            raise Error(
                f"convs has {len(depths)} numbers for {len(widths)} widths. Give one, or one a stage."
            )

        layers: dict[str, nn.Module] = dict(preprocessing or {})
        channels = shape[2]
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True), 1):
            for name in (f"{stage}_{place + 1}" for place in range(depth)):
                layers[f"conv{name}"] = nn.Conv2d(channels, width, kernel, padding=padding)
                layers[f"relu{name}"], channels = nn.ReLU(), width
            if pool is not None:
                layers[f"pool{stage}"] = _POOLS[one_of("pool", pool, _POOLS)](3 if overlap else 2)
        layers["flatten"] = nn.Flatten()
        features = feature_count(layers, shape)
        for place, width in enumerate(whole_numbers("dense", dense), 1):
            layers |= {f"fc{place}": nn.Linear(features, width), f"fc{place}_relu": nn.ReLU()}
            if number("dropout", dropout, 0, 1):
                layers[f"fc{place}_drop"] = nn.Dropout(dropout)
            features = width
        initialised(
            nn.Sequential({name: it for name, it in layers.items() if name not in (preprocessing or {})})
        )
        return nn.Sequential({**layers, "scores": nn.Linear(features, whole("classes", classes))})
