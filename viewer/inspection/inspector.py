"""Everything that the pages ask about one image. Each answer is computed when it is first asked for."""

import time
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuconv.errors import Error
from gpuconv.gpu import Device
from gpuconv.graph import Array, Tensor
from gpuconv.images.classifying import probabilities

from .maps import Layout, Maps
from .network import Network, Stage
from .passes import Backward, Finish, Forward, Unit, grad_cam, plain_gradient, saliency
from .probes import Probe, Probes
from .survey import Survey

T = TypeVar("T")


class ClassMap(NamedTuple):
    maps: Maps
    channel: int


class Inspector:
    def __init__(self, network: Network, probes: Probes, device: Device) -> None:
        self.network = network
        self.probes = probes
        self.device = device
        self.index = 0
        self.chosen_class: int | None = None
        """The class to explain. None follows the likeliest."""
        self.survey: Survey | None = None
        self._forward = Forward(network, device)
        self._answers: dict[Hashable, Any] = {}
        self._filters: dict[Stage, Maps] = {}
        self._probe_at = lru_cache(1)(probes.__getitem__)
        # Each of these holds device memory, so only the last few are kept. A bound method would make a cycle.
        self._backward = lru_cache(4)(partial(Backward, self._forward))
        self.picture = lru_cache(32)(lambda index: Maps.of_picture(device, probes[index].picture))

    def go_to(self, index: int) -> None:
        self.index, self.chosen_class = index % len(self.probes), None
        self._answers.clear()

    def weights_changed(self) -> None:
        self._answers.clear()
        for maps in self._filters.values():
            maps.changed()
        if self.survey is not None:
            self.survey.outdated = self.survey.size

    @property
    def probe(self) -> Probe:
        return self._probe_at(self.index)

    @property
    def probabilities(self) -> Array:
        return self._once("probabilities", self._find_probabilities)

    def ranking(self, count: int) -> list[int]:
        """The likeliest classes. If the true one is not among them, it takes the last place."""
        best: list[int] = np.argsort(-self._scores, kind="stable")[:count].tolist()
        label = self.probe.label
        if label is not None and label not in best and label < len(self.probabilities):
            best[-1] = label
        return best

    @property
    def explained_class(self) -> int:
        return int(self.probabilities.argmax()) if self.chosen_class is None else self.chosen_class

    def maps(self, x: Tensor) -> Maps:
        return self._current().maps(x)

    def filters(self, stage: Stage) -> Maps:
        assert stage.weight is not None
        buffer = stage.weight.buffer(self.device)
        if stage not in self._filters:
            layout = Layout.of_filters(stage.weight.stored_shape, self.network.channel_order(stage))
            self._filters[stage] = Maps(self.device, buffer, layout)
        return self._filters[stage]

    def gradients(self, stage: Stage) -> Maps:
        """Of the explained class's score or, where there are no classes, of the output's sum."""
        if (scores := self.network.scores) is None:
            return self._slope(self.network.output, None, stage.tensor, plain_gradient)
        return self._slope(scores.tensor, (0, self.explained_class), stage.tensor, plain_gradient)

    def saliency(self, stage: Stage, channel: int) -> Maps:
        """How much each pixel of the input moves the channel's strongest unit."""
        if self.network.image is None:
            raise Error("the input is not an image")
        row = int(self.maps(stage.tensor).summary().peak_rows[channel])
        return self._slope(stage.tensor, (row, channel), self.network.image, saliency)

    def class_map(self, number: int, slot: int = 0) -> ClassMap:
        """Where the evidence for a class lies. Maps that are shown together take different slots."""
        scores, last = self.network.scores, self.network.last_maps
        if scores is None or last is None:
            raise Error("this model's class scores do not come from feature maps")
        if self.network.has_class_maps:
            return ClassMap(self.maps(last.tensor), number)
        return ClassMap(self._slope(scores.tensor, (0, number), last.tensor, grad_cam, slot), 0)

    def survey_of(self, stage: Stage) -> Survey:
        if self.survey is None or self.survey.stage is not stage:
            self.survey = Survey(stage, self._forward, self.probes)
        return self.survey

    def advance_survey(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while self.survey is not None and self.survey.outdated and time.perf_counter() < deadline:
            self.survey.visit_next()
            self._answers.clear()

    def seek_mistake(self) -> Iterator[bool]:
        """Try each later image in turn, and stop on one that is misclassified. Yields whether it is."""
        for index in np.roll(np.arange(len(self.probes)), -self.index - 1).tolist():
            probe = self.probes[index]
            if probe.label is not None:
                self._answers.clear()
                self._forward.run(probe.inputs)
                if is_wrong := bool(self._forward.scores().argmax() != probe.label):
                    self.go_to(index)
                yield is_wrong

    def _once(self, question: Hashable, answer: Callable[[], T]) -> T:
        if question not in self._answers:
            self._answers[question] = answer()
        result: T = self._answers[question]
        return result

    @property
    def _scores(self) -> Array:
        return self._once("scores", self._current().scores)

    def _find_probabilities(self) -> Array:
        scores = self._scores
        if not np.isfinite(scores).all():
            return np.zeros_like(scores)
        return probabilities(scores[None], self.network.model).ravel()

    def _current(self) -> Forward:
        self._once("forward", lambda: self._forward.run(self.probe.inputs))
        return self._forward

    def _slope(
        self, target: Tensor, unit: Unit | None, source: Tensor, finish: Finish, slot: int = 0
    ) -> Maps:
        self._current()
        place = target, source, finish, slot
        held: tuple[Unit | None, Maps] | None = self._answers.get(place)
        if held is None or held[0] != unit:
            held = self._answers[place] = unit, self._backward(target, source, finish).run(unit, slot)
        return held[1]
