"""Training: the step, the epoch loop, and what watches them."""

from gpuconv.training.history import Epoch
from gpuconv.training.loop import Observer
from gpuconv.training.metrics import Metrics, Score
from gpuconv.training.trainer import Trainer

__all__ = ["Epoch", "Metrics", "Observer", "Score", "Trainer"]
