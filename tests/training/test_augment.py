from itertools import product

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.augment import ColorJitter, Crop, Cutout, Flip
from gpuconv.compiler import Plan, Step
from gpuconv.training import Observer
from gpuconv.training.examples import as_examples
from gpuconv.training.objective import Objective

COUNT = 400
IMAGE = np.random.default_rng(0).integers(60, 140, (4, 5, 3), np.uint8)


class Identity(nn.Module):
    def forward(self, x):
        return x


def seen(augment, image=IMAGE, device=None, training=True, channels_first=False):
    """A function from a step's fields to what the model gets for COUNT copies of the image."""
    model, examples = Identity(), [np.repeat(image[None], COUNT, 0), np.zeros((COUNT, 1))]
    model.channels_first = channels_first
    trainer = Trainer(model, optim.SGD(0.1), lambda out, y: out, device, augment=augment)
    objective = Objective(trainer, as_examples(*examples).spec, COUNT, training)
    plan = Plan(objective.graph, objective.outputs, trainer.device)

    def run(**step):
        objective.run(plan, examples, Step(COUNT, **step))
        return plan.read(objective.outputs[0])

    return run


def assert_drawn_evenly_from(images, candidates):
    matches = np.abs(images[:, None] - np.array(candidates)).max((2, 3, 4)) < 1e-3
    assert (matches.sum(1) == 1).all()
    expected = COUNT / len(candidates)
    assert np.abs(matches.sum(0) - expected).max() < 4 * np.sqrt(expected)


def test_crop_and_flip_take_every_window_either_way_round(device):
    padded = np.pad(IMAGE, [(1, 1), (0, 0), (0, 0)])
    windows = [padded[top : top + 4, left : left + 3] for top, left in product(range(3), repeat=2)]
    images = seen([Crop((4, 3), padding=(1, 0)), Flip()], device=device)()
    assert_drawn_evenly_from(images, windows + [window[:, ::-1] for window in windows])


def test_cutout_paints_the_mean_colour_around_any_pixel(device):
    candidates = []
    for down, across in product(range(4), range(5)):
        candidates.append(IMAGE.astype(float))
        candidates[-1][max(down - 1, 0) : down + 1, max(across - 1, 0) : across + 2] = IMAGE.mean((0, 1))
    assert_drawn_evenly_from(seen([Cutout((2, 3))], device=device)(), candidates)


def test_jitter_scales_each_quality_by_a_factor_in_its_range(device):
    images = seen([ColorJitter(0.1, 0.2, 0.4)], device=device)().reshape(COUNT, -1)
    grey = np.broadcast_to((IMAGE @ [0.299, 0.587, 0.114])[..., None], IMAGE.shape).ravel()
    parts = np.stack([np.full(grey.size, grey.mean()), grey - grey.mean(), IMAGE.ravel() - grey], axis=1)
    gains = np.linalg.lstsq(parts, images.T)[0]
    np.testing.assert_allclose(parts @ gains, images.T, atol=1e-3)
    factors = gains / [np.ones(COUNT), gains[0], gains[1]]
    np.testing.assert_allclose(factors.min(1), [0.9, 0.8, 0.6], atol=0.015)
    np.testing.assert_allclose(factors.max(1), [1.1, 1.2, 1.4], atol=0.015)
    assert np.abs(np.corrcoef(factors) - np.eye(3)).max() < 0.2


def test_jitter_keeps_only_bytes_in_range():
    bright = np.full((2, 2, 1), 250, np.uint8)
    assert seen([ColorJitter(0.5)], bright)().max() == 255
    assert seen([ColorJitter(0.5)], bright.astype(float))().max() > 350


def test_draws_follow_the_step_the_seed_and_the_place_in_the_global_batch():
    run = seen([Crop((4, 3), padding=(1, 0)), Flip()])
    np.testing.assert_array_equal(run(first_sample=7)[:-7], run()[7:])
    assert not np.array_equal(run(number=1), run())
    assert not np.array_equal(run(seed=1), run())


def test_channels_first_images_get_the_same_changes():
    augment = [Crop((4, 3), padding=(1, 0)), Flip()]
    first = seen(augment, IMAGE.transpose(2, 0, 1), channels_first=True)()
    np.testing.assert_array_equal(first.transpose(0, 2, 3, 1), seen(augment)())


def test_validation_only_takes_the_centre():
    images = seen([Crop((2, 3), padding=2), Flip(), Cutout(2), ColorJitter(1)], training=False)()
    assert (images == IMAGE[1:3, 1:4]).all()


def test_a_model_trained_on_crops_is_saved_and_shown_at_their_size(tmp_path):
    class Look(Observer):
        def started(self, run):
            self.images = run.validation.inputs[0][0], run.examples.inputs[0][:1][0]

    model, data = nn.Sequential(nn.Flatten(), nn.Linear(18, 2)), (IMAGE[None], [1])
    trainer = Trainer(model, optim.SGD(lr=1e-5), augment=[Crop((2, 3))])
    trainer.fit(data, validation=data, progress=False, observers=[look := Look()])
    model.save(tmp_path / "model.safetensors")
    assert list(gpuconv.load(tmp_path / "model.safetensors").input_shapes) == [(2, 3, 3)]
    np.testing.assert_array_equal(look.images, [IMAGE[1:3, 1:4]] * 2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Crop(0), "Crop: size"),
        (lambda: Cutout(1.5), "Cutout: size"),
        (lambda: ColorJitter(contrast=-1), "contrast must be at least 0"),
        (lambda: seen([Crop(5)]), r"window of \(5, 5\) does not fit"),
        (lambda: seen([ColorJitter(1)], IMAGE[..., :2]), "1 or 3 channels"),
        (lambda: seen([Flip()], IMAGE[0]), "it takes images"),
        (lambda: Trainer(Identity(), optim.SGD(), augment=[Flip]), "must list augmentations"),
        (
            lambda: Trainer(Identity(), optim.SGD(), nn.mse_loss, augment=[Flip()]).step(
                IMAGE[None], IMAGE[None]
            ),
            "not its target",
        ),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(gpuconv.Error, match=message):
        attempt()


def test_dropout_straight_after_an_augmentation():
    model = nn.Sequential(nn.Dropout(0.2), nn.Conv2d(3, 2, 1), nn.GlobalAvgPool())
    trainer = Trainer(model, optim.SGD(1e-4), augment=[Crop(padding=1), Flip()])
    assert np.isfinite(float(trainer.step(IMAGE[None], [1]).loss))
