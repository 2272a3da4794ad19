"""From the argument of `gpuconv train` to a job: a recipe, a Caffe solver, or a model to fine-tune."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from gpuconv.arguments import blame
from gpuconv.cli.options import DATA_HELP, load_trained_model, parse_shape
from gpuconv.cli.pictures import PictureOptions, check_colours
from gpuconv.data import load_dataset
from gpuconv.errors import Error
from gpuconv.files import is_caffe_name
from gpuconv.gpu import Device
from gpuconv.graph import Shape
from gpuconv.images import ImageFormat
from gpuconv.models.feeding import resized
from gpuconv.models.fine_tuning import fine_tuning_job
from gpuconv.models.job import Job
from gpuconv.models.recipes import PUBLISHED, RECIPES, Recipe
from gpuconv.nn import Module
from gpuconv.seeding import manual_seed

Start = dict[str, int | str]
"""Settings that a resumed run must share, and that the trainer cannot see."""


@dataclass(frozen=True)
class Request:
    what: str
    data: str | None
    weights: Path | None
    shape: str | None
    preprocess: str | None
    seed: int | None
    pictures: PictureOptions

    def job(self, device: Device) -> tuple[Job, Start]:
        """The job, and what it starts from."""
        if self.what not in RECIPES and self._is_solver():
            return self._solver_job(device)
        if self.preprocess is not None:
            raise Error("--preprocess is for Caffe solvers. Recipes and models have their own.")
        manual_seed(seed := self.seed or 0)
        if recipe := RECIPES.get(self.what):
            return self._recipe_job(recipe, device), {"seed": seed}
        return self._model_job(seed)

    def published_job(self, device: Device) -> Job | None:
        """Of a recipe that departs from its authors' settings, without those departures."""
        if (recipe := PUBLISHED.get(self.what)) is None or recipe is RECIPES[self.what]:
            return None
        return self._recipe_job(recipe, device)

    def _is_solver(self) -> bool:
        if not is_caffe_name(self.what):
            return False
        from gpuconv.files.caffe.solver import is_solver

        with blame(self.what):
            return is_solver(Path(self.what).expanduser())

    def _recipe_job(self, recipe: Recipe, device: Device) -> Job:
        if self.weights is not None or self.pictures != PictureOptions():
            raise Error(
                f"{self.what} is a recipe. --weights, --mean and the like are for models and solvers."
            )
        shape = self._image_shape("HxWxC", 2)
        height, width, channels = shape or (*recipe.sample_shape[:2], 3)
        dataset = load_dataset(self.data or recipe.data, size=(height, width), channels=channels)
        return recipe.job(resized(dataset, shape, ImageFormat()) if shape else dataset, device)

    def _solver_job(self, device: Device) -> tuple[Job, Start]:
        from gpuconv.models.solving import SolverFiles

        files = SolverFiles(Path(self.what).expanduser(), self.weights)
        manual_seed(seed := max(0, files.solver.random_seed) if self.seed is None else self.seed)
        model, dataset = files.load(self._source(), self._image_shape("CxHxW", 0))
        self._describe_pictures(model)
        start = {"seed": seed, **(_starting_weights(model) if files.weights else {})}
        return files.job(model, dataset, device, self.preprocess), start

    def _model_job(self, seed: int) -> tuple[Job, Start]:
        model = load_trained_model(self.what, self.weights, self.shape)
        source = self._source()
        self._describe_pictures(model)
        return fine_tuning_job(model, source), {"seed": seed, **_starting_weights(model)}

    def _describe_pictures(self, model: Module) -> None:
        self.pictures.apply(model)
        check_colours(model)

    def _source(self) -> str:
        if self.data is None:
            raise Error(f"{self.what} needs --data. {DATA_HELP}")
        return self.data

    def _image_shape(self, order: str, channel_axis: int) -> Shape | None:
        if self.shape is None:
            return None
        shape = parse_shape(self.shape)
        if len(shape) != 3 or shape[channel_axis] not in {1, 3}:
            raise Error(f"for {self.what}, --input is {order} with 1 or 3 channels, not {self.shape}")
        return shape


def _starting_weights(model: Module) -> Start:
    digest = hashlib.sha256()
    for array in model.state_dict().values():
        digest.update(array.tobytes())
    return {"starting weights": digest.hexdigest()[:10]}
