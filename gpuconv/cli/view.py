"""`gpuconv view`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuconv.cli.groups import with_groups
from gpuconv.cli.options import DATA_HELP, DeviceOption
from gpuconv.cli.output import print_line
from gpuconv.cli.pictures import ClassifierOptions, check_format, dataset_for
from gpuconv.data import Dataset
from gpuconv.data.class_matching import match_classes, output_names
from gpuconv.errors import Error
from gpuconv.gpu import open_device
from gpuconv.images.class_names import class_count
from gpuconv.models.rewiring import output_shape
from gpuconv.nn import Module


@with_groups
def view(
    classifier: ClassifierOptions,
    images: Annotated[
        list[Path] | None,
        typer.Argument(metavar="IMAGE", help="Pictures, or folders. By default, the bundled sample."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="SOURCE", help=f"Look at a data set's test images. {DATA_HELP}")
    ] = None,
    layer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Open on this layer, not on the overview.")
    ] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this PNG file and open no window.")
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Film a tour of the images in this GIF or WebP and open no window."
        ),
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Look inside a trained model.

    The viewer shows its feature maps, filters, class maps and favourite images.
    """
    from gpuconv.viewer import Probes, browse

    if images and data:
        raise Error("give images or --data, not both")
    network = classifier.load()
    check_format(network)
    if images:
        probes = Probes.from_files(network, images)
    else:
        dataset = dataset_for(network, data or "sample")
        if data is not None:
            network.class_names = network.class_names or _names_from(dataset, network)
        # The sample stands in for any model's images, but its labels are not any model's classes.
        labelled = data is not None or tuple(network.class_names or ()) == dataset.classes
        probes = Probes.from_dataset(network, dataset, labelled)
    browse(network, probes, open_device(device), Path(classifier.model).name, layer, snapshot, record)
    for written in filter(None, (snapshot, record)):
        print_line(f"Saved {written}")


def _names_from(dataset: Dataset, network: Module) -> list[str]:
    """For a model with none. The data's classes may be just some of its outputs, by number."""
    count = (network.input_shapes and class_count([output_shape(network)])) or len(dataset.classes)
    return output_names(dataset, match_classes(dataset, range(len(dataset.classes)), None, count), count)
