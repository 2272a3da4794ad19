"""The viewer on a run: it takes its turn between steps, on the training thread, and changes no weight."""

import atexit
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuconv.errors import DivergedError, Error
from gpuconv.graph import ceil_div
from gpuconv.text import warn
from gpuconv.training.examples import Examples
from gpuconv.training.history import Epoch
from gpuconv.training.loop import Observer, Run
from gpuconv.training.metrics import Metrics
from gpuconv.training.objective import Objective
from gpuconv.training.signals import Signals
from gpuconv.training.stepper import Stepper

from .display import Display
from .inspection.inspector import Inspector
from .inspection.network import Network
from .inspection.probes import Probes
from .pacing import Pacer
from .progress import Progress
from .recording import Film, save_picture
from .ui.scene import Scene
from .window import obstacle

# The share of the time that frames may take: as a rule, and while a person acts.
_FRAME_SHARE, _TOUCHED_SHARE = 0.04, 0.5
_POLL_SHARE = 0.01
_FILM_FRAMES = 60
# Frames in the run folder thin out as the run goes on, as the changes in the network do.
_FRAME_SPACING = 1.25


class Watcher(Observer):
    def __init__(
        self,
        window: bool = True,
        record: str | os.PathLike[str] | None = None,
        out: str | os.PathLike[str] | None = None,
        stays_open: bool = False,
    ) -> None:
        """With `stays_open`, the window outlasts the run, and `linger` serves it."""
        self.display: Display | None = None
        """None until it is opened, and once there is nothing left to draw for."""
        self._wants_window = window
        self._film = None if record is None else Film(record)
        self._out = None if out is None else Path(out)
        self._stays_open = stays_open
        self._frames: Path | None = None
        self._next_frame_step = 0.0
        self._signals: Signals | None = None
        self._process = os.getpid()

    def open(self, trainer: Stepper, examples: Examples, length: int | None = None) -> None:
        """Start showing these examples, for a run of `length` steps if that is known."""
        model, device, labels = trainer.model, trainer.device, examples.targets[0]
        self._device = device
        objective = Objective(trainer, examples.spec, min(examples.length, 2), training=False, augments=False)
        objective.check(examples)
        classifies = (
            any(target == 0 for target, _ in objective.label_ranges) and math.prod(labels.shape[1:]) == 1
        )
        self._pacer = Pacer(_FRAME_SHARE, 30)
        self._touched_pacer, self._poll_pacer = Pacer(_TOUCHED_SHARE, 60), Pacer(_POLL_SHARE, 100)
        if self._film is not None and length is not None:
            self._film.stride = ceil_div(length, _FILM_FRAMES)
        has_window = self._wants_window and self._can_open_window(trainer)
        if not (has_window or self._frames or self._film):
            return
        atexit.register(self.close)
        with self._harmless():
            network = Network(model, [spec.shape for spec in examples.spec.inputs], classifies)
            probes = Probes.from_arrays(model, examples.inputs, labels if classifies else None)
            progress = Progress(trainer, [*objective.metrics], length)
            scene = Scene(Inspector(network, probes, device), str(self._out or "training"), progress)
            self.display = Display(scene, self._out or Path())
            if has_window:
                self.display.open_window()
            self._take_turn(self.display)

    def saw(self, metrics: Metrics) -> float:
        """Follow a step that has just been queued. Returns the seconds for which the run was paused."""
        if (display := self.display) is None:
            return 0
        paused = 0.0
        with self._harmless():
            display.scene.inspector.weights_changed()
            self._progress.add_step(metrics)
            self._take_turn(display)
            if self._progress.is_paused:
                paused = self._hold(display)
        if not (display.window or self._frames or self._film):
            self.close()
        return paused

    @property
    def seconds(self) -> float:
        """The time that the window and its frames have taken from training, pauses aside."""
        return self._pacer.seconds + self._touched_pacer.seconds + self._poll_pacer.seconds

    @property
    def _progress(self) -> Progress:
        """Only the display leads to the trainer, so closing it lets a dropped trainer go."""
        assert self.display is not None
        assert self.display.scene.progress is not None
        return self.display.scene.progress

    def linger(self) -> None:
        """Serve the window until it is closed."""
        try:
            if self.display is not None and self.display.window is not None:
                warn("the viewer is still open. Close its window to finish.")
                self._progress.catch_up()
                self._progress.is_finished = True
                self.display.serve()
        finally:
            self.close()

    def close(self) -> None:
        """Close the window and write the film. Training can go on."""
        atexit.unregister(self.close)
        if os.getpid() != self._process:
            return  # A forked child is exiting, and the window and the film are its parent's.
        display, film, self.display, self._film = self.display, self._film, None, None
        if display is not None:
            display.close_window()
        if film is not None:
            with self._harmless():
                film.save()

    def started(self, run: Run) -> None:
        self._signals = run.signals
        self.open(run.trainer, run.validation or run.examples, run.total_steps or None)

    def stepped(self, run: Run, metrics: Metrics) -> None:
        run.paused_seconds += self.saw(metrics)

    def finished_epoch(self, run: Run, epoch: Epoch) -> None:
        if self.display is not None:
            self._progress.add_epoch(epoch)
            self._progress.is_finished = run.steps_done == run.total_steps

    def closed(self, run: Run) -> None:
        is_finished = self.display is not None and self._progress.is_finished
        if is_finished and self.display is not None:
            with self._harmless():
                self.display.scene.inspector.weights_changed()
                self._progress.catch_up()
                if self._frames:
                    self._write_frame(self.display, self._frames)
                if self._film:
                    self._film.add(self.display.capture())
        if not (self._stays_open and is_finished):
            self.close()

    def _can_open_window(self, trainer: Stepper) -> bool:
        if (reason := obstacle(trainer.device)) is None:
            return True
        if self._out is None:
            warn(f"{reason}, so training goes on without the viewer. Give out= a folder for its frames.")
        else:
            self._frames = self._out / "frames"
            warn(f"{reason}, so training goes on and the viewer writes its frames to {self._frames}")
        return False

    def _take_turn(self, display: Display) -> None:
        if self._film is not None and self._film.wants_frame():
            self._progress.catch_up()
            self._film.add(display.capture())
        if display.window is not None and self._poll_pacer.is_due:
            self._attend_to_window(display)
        elif self._frames and self._pacer.is_due and self._progress.trainer.steps >= self._next_frame_step:
            with self._timed(self._pacer):
                self._write_frame(display, self._frames)

    def _attend_to_window(self, display: Display) -> None:
        with self._poll_pacer.frame():
            display.poll()
            is_awaited = display.is_awaited
        pacer = self._touched_pacer if is_awaited and not self._pacer.is_due else self._pacer
        if pacer.is_due:
            with self._timed(pacer):
                display.draw()

    def _hold(self, display: Display) -> float:
        progress = self._progress
        progress.catch_up()
        began = time.perf_counter()
        display.serve(until=lambda: progress.wants_step or not progress.is_paused or self._is_interrupted())
        progress.wants_step = False
        progress.is_paused &= display.window is not None
        progress.interrupt()
        return time.perf_counter() - began

    def _is_interrupted(self) -> bool:
        """A run may hold Ctrl-C back until its step is over, which a pause would put off for ever."""
        return self._signals is not None and self._signals.received

    def _write_frame(self, display: Display, folder: Path) -> None:
        step = self._progress.trainer.steps
        save_picture(display.capture(), folder / f"step-{step:07}.png")
        self._next_frame_step = step * _FRAME_SPACING

    @contextmanager
    def _timed(self, pacer: Pacer) -> Iterator[None]:
        """Waiting on both sides charges the frame with its own work on the device, and none of training's."""
        self._device.wait()
        with pacer.frame():
            yield
            self._device.wait()

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """A full disk or a full GPU ends the viewer, never the run."""
        try:
            yield
        except DivergedError:
            raise
        except (Error, self._device.runtime.api.GPUError) as error:
            warn(f"the viewer has stopped, and training is unharmed: {error}")
            self.close()
