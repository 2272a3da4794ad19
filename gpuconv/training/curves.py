"""The picture of a run: the loss, each metric and the learning rate against the step."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO

from gpuconv.graph import ceil_div
from gpuconv.training.history import Epoch
from gpuconv.training.metrics import Score

_MOST_POINTS = 2000
_MOST_ACROSS = 4


@dataclass
class Curves:
    points: list[tuple[int, Score, float]] = field(default_factory=list)
    seen: int = 0
    stride: int = 1

    def add(self, step: int, score: Score, rate: float) -> None:
        if self.seen % self.stride == 0:
            self.points.append((step, score, rate))
        self.seen += 1
        # Thinning evenly keeps memory and drawing time flat in a long run.
        if len(self.points) > _MOST_POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride

    def draw(self, history: Sequence[Epoch], file: BinaryIO) -> None:
        # Matplotlib leaves cycles that hold every frame of its thread, which here would include the trainer.
        with ThreadPoolExecutor(1, "gpuconv-curves") as pool:
            pool.submit(self._draw, history, file).result()

    def _draw(self, history: Sequence[Epoch], file: BinaryIO) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        quantities = ["loss", *history[-1].metrics]
        across = min(len(quantities) + 1, _MOST_ACROSS)
        down = ceil_div(len(quantities) + 1, across)
        figure = Figure(figsize=(4 * across, 3.4 * down), dpi=110, layout="constrained")
        *panels, rate_panel = (figure.add_subplot(down, across, 1 + at) for at in range(len(quantities) + 1))
        steps, scores, rates = zip(*self.points, strict=True)
        rows = [epoch.row() for epoch in history]
        for panel, quantity in zip(panels, quantities, strict=True):
            values = [score.loss if quantity == "loss" else score.metrics.get(quantity) for score in scores]
            panel.plot(steps, values, color="C0", alpha=0.3, lw=1, label="batches")
            for label, name, colour in (
                ("training", quantity, "C0"),
                ("validation", f"validation_{quantity}", "C1"),
            ):
                if known := [(row["step"], row[name]) for row in rows if row.get(name) is not None]:
                    panel.plot(*zip(*known, strict=True), "o-", color=colour, markersize=3, label=label)
            panel.set_title(
                quantity.capitalize() if quantity in {"loss", "accuracy"} else quantity, parse_math=False
            )
            panel.legend(frameon=False)
            if quantity == "accuracy":
                panel.yaxis.set_major_formatter(PercentFormatter(1))
        rate_panel.plot(steps, rates, ".-" if len(steps) == 1 else "-", color="C2")
        rate_panel.set(title="Learning rate", ylim=(0, None))
        for panel in (*panels, rate_panel):
            panel.set(xlabel="step", xlim=(0, 1.04 * max(steps[-1], history[-1].step)))
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            panel.grid(alpha=0.25)
            panel.spines[["top", "right"]].set_visible(False)
        figure.savefig(file, format="png")
