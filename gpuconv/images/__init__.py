"""Pictures: reading them, fitting them to a model, and classifying them. Pillow loads on first use."""

from gpuconv.image_format import ImageFormat, MeanImage
from gpuconv.images.classifying import Prediction, classify
from gpuconv.images.finding import image_files
from gpuconv.images.preparing import fitted, model_input, model_inputs
from gpuconv.images.reading import read_image
from gpuconv.images.scales import with_preset

__all__ = [
    "ImageFormat",
    "MeanImage",
    "Prediction",
    "classify",
    "fitted",
    "image_files",
    "model_input",
    "model_inputs",
    "read_image",
    "with_preset",
]
