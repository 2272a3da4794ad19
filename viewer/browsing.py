"""The viewer on a model that is not training: `gpuconv view`."""

from difflib import get_close_matches
from pathlib import Path

from gpuconv.errors import Error
from gpuconv.gpu import Device
from gpuconv.nn import Module

from .display import Display
from .inspection.inspector import Inspector
from .inspection.network import Network, Stage
from .inspection.probes import Probes
from .recording import Film, checked_path, save_picture
from .ui.scene import Page, Scene
from .window import obstacle

_TOUR_IMAGES = 24
_TOUR_FRAME_MS = 800


def browse(
    model: Module,
    probes: Probes,
    device: Device,
    title: str,
    layer: str | None = None,
    snapshot: Path | None = None,
    record: Path | None = None,
) -> None:
    """Show the window until it is closed or, given a file to write, write that instead."""
    film = None if record is None else Film(record, _TOUR_FRAME_MS)
    snapshot = None if snapshot is None else checked_path(snapshot, ".png")
    wants_window = film is None and snapshot is None
    if wants_window and (reason := obstacle(device)):
        raise Error(f"{reason}. Write a picture with --snapshot view.png, or a film with --record view.gif.")
    network = Network(model, [array.shape[1:] for array in probes[0].inputs])
    stage = None if layer is None else _named(network, layer)
    scene = Scene(Inspector(network, probes, device), title)
    if stage is not None:
        scene.select(stage)
        scene.turn_to(Page.LAYER)

    display = Display(scene, Path())
    if snapshot is not None:
        save_picture(display.capture_when_done(), snapshot)
    if film is not None:
        for index in range(min(len(probes), _TOUR_IMAGES)):
            scene.inspector.go_to(index)
            film.add(display.capture_when_done())
        film.save()
    if wants_window:
        display.open_window()
        try:
            display.serve()
        finally:
            display.close_window()


def _named(network: Network, name: str) -> Stage:
    """A layer, or the last layer of a block."""
    features = {call.name: call.outputs[0] for call in network.lowered.bound.calls()}
    if name not in features:
        nearest = get_close_matches(name, features, n=5, cutoff=0)
        raise Error(
            f"the model has no layer {name!r}. The nearest names are {', '.join(map(repr, nearest))}."
        )
    return next((it for it in network.stages if it.name == name), None) or next(
        it for it in network.stages if it.tensor is network.lowered.sources(features[name])[0]
    )
