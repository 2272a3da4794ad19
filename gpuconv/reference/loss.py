"""Losses, averaged over the batch. A target has no gradient."""

from collections.abc import Sequence

import numpy as np

from .activations import softmax
from .arrays import Array, Result


def _one_hot(labels: Array, classes: int) -> Array:
    return np.equal.outer(labels, np.arange(classes)).astype(np.float64)


def cross_entropy(
    logits: Array,
    labels: Array,
    label_smoothing: float = 0.0,
    weight: Sequence[float] | None = None,
    ignore_index: int = -100,
) -> Result:
    classes = logits.shape[-1]
    true, weights = _one_hot(labels, classes), np.ones(classes) if weight is None else np.asarray(weight)
    counts = (labels != ignore_index)[..., None]
    target = counts * weights * ((1 - label_smoothing) * true + label_smoothing / classes)
    target /= (counts * weights * true).sum()
    log_p = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    slope = np.exp(log_p) * target.sum(-1, keepdims=True) - target
    return np.asarray(-(target * log_p).sum()), lambda dy: [dy * slope]


def multi_margin_loss(scores: Array, labels: Array, margin: float = 1.0) -> Result:
    true = _one_hot(labels, scores.shape[1])
    violation = np.maximum(margin + scores - (true * scores).sum(axis=1, keepdims=True), 0) * (1 - true)
    active = violation > 0
    slope = (active - true * active.sum(axis=1, keepdims=True)) / scores.size
    return np.asarray(violation.mean()), lambda dy: [dy * slope]


def mse_loss(output: Array, target: Array) -> Result:
    residual = output - target
    return np.asarray((residual**2).mean()), lambda dy: [dy * 2 * residual / residual.size]


def l1_loss(output: Array, target: Array) -> Result:
    residual = output - target
    return np.asarray(abs(residual).mean()), lambda dy: [dy * np.sign(residual) / residual.size]


def smooth_l1_loss(output: Array, target: Array, beta: float = 1.0) -> Result:
    slope = np.clip((output - target) / beta, -1, 1)
    each = slope * (output - target) - beta * slope**2 / 2
    return np.asarray(each.mean()), lambda dy: [dy * slope / slope.size]


def binary_cross_entropy_with_logits(logits: Array, target: Array) -> Result:
    each = np.logaddexp(0, logits) - logits * target
    return np.asarray(each.mean()), lambda dy: [dy * (1 / (1 + np.exp(-logits)) - target) / each.size]


def kl_div(log_p: Array, log_q: Array, reduction: str, log_target: bool) -> Result:
    assert (reduction, log_target) == ("batchmean", True), "the only form that has a reference"
    share = np.exp(log_q, dtype=np.float64) / len(log_p)
    return np.asarray((share * (log_q - log_p)).sum()), lambda dy: [-dy * share]


def dice_loss(logits: Array, labels: Array) -> Result:
    true, places = _one_hot(labels, logits.shape[-1]), tuple(range(labels.ndim))
    p, pullback = softmax(logits)
    overlaps, areas = 2 * (p * true).sum(places) + 1, (p + true).sum(places) + 1
    slope = (overlaps / areas - 2 * true) / areas / len(areas)
    return np.asarray(1 - (overlaps / areas).mean()), lambda dy: pullback(dy * slope)
