"""`gpuconv predict`."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gpuconv.cli.groups import with_groups
from gpuconv.cli.options import DeviceOption, HalfOption, JsonOption
from gpuconv.cli.output import note, print_json, print_line
from gpuconv.cli.pictures import ClassifierOptions
from gpuconv.errors import Error
from gpuconv.images import Prediction, image_files, model_input, read_image
from gpuconv.images.classifying import predictions
from gpuconv.nn import Module
from gpuconv.nn.samples import Samples


@with_groups
def predict(
    classifier: ClassifierOptions,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Pictures, or folders of them.")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many classes to show.")] = 5,
    half: HalfOption = False,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the likeliest classes of each picture."""
    faults: list[Error] = []
    files = list(image_files(images, faults.append))
    if not files:
        raise faults[0]
    network = classifier.load_to_classify()
    for fault in faults:
        note(f"gpuconv: {fault}")
    unreadable: list[Path] = []
    results = _classified(network, files, top, device, half, unreadable)
    if as_json:
        print_json([{"image": str(file), "classes": [it._asdict() for it in best]} for file, best in results])
    else:
        for file, best in results:
            print_line(str(file))
            for it in best:
                print_line(f"{it.probability:8.1%}  {it.label}")
    if unreadable:
        raise Error(f"{len(unreadable):,} of the {len(files):,} pictures could not be read")
    if faults:
        raise Error(f"{len(faults):,} of the folders could not be searched or held no pictures")


def _classified(
    model: Module, files: list[Path], top: int, device: str | None, half: bool, unreadable: list[Path]
) -> Iterator[tuple[Path, list[Prediction]]]:
    """One bad file among many is reported and added to `unreadable`, and the rest go on."""
    waiting: deque[Path] = deque()

    def samples() -> Iterator[Samples]:
        for file in files:
            try:
                pixels = read_image(file)
            except Error as error:
                if len(files) == 1:
                    raise
                note(f"gpuconv: {error}")
                unreadable.append(file)
            else:
                waiting.append(file)
                yield model_input(model, pixels)

    return ((waiting.popleft(), best) for best in predictions(model, samples(), top, device, half))
