"""The viewer on a training run, with no display."""

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.training import Observer
from gpuconv.viewer import Watcher, watcher
from gpuconv.viewer.pacing import Pacer
from gpuconv.viewer.progress import Curve
from gpuconv.viewer.ui import keys


@pytest.fixture
def make_trainer(build):
    return lambda: Trainer(build(), optim.SGD(0.1, momentum=0.9))


class Fidget(Observer):
    """Looks at something else after each step, so that every kind of view runs between steps."""

    def __init__(self, watcher):
        self.watcher, self.presses = watcher, iter(["2", "V", "M", "3"])

    def stepped(self, run, metrics):
        keys.press(self.watcher.display.scene, next(self.presses))
        self.watcher.display.capture_when_done()


def test_a_model_that_has_never_run_is_shown_when_its_scores_look_like_probabilities(data, tmp_path):
    model = nn.Sequential(nn.GlobalAvgPool(), nn.Linear(3, 3))
    model.load_state_dict({"1.weight": np.zeros((3, 3)), "1.bias": [0.1, 0.2, 0.3]})
    watching = Trainer(model, optim.SGD(0.1)).view(*data, out=tmp_path)
    powers = np.exp([0.1, 0.2, 0.3])
    np.testing.assert_allclose(watching.display.scene.inspector.probabilities, powers / powers.sum(), 1e-6)
    watching.close()


def test_a_watched_run_saves_the_same_bits(make_trainer, data, tmp_path, caplog):
    make_trainer().fit(data, 2, 8, out=tmp_path / "alone")
    afterwards = gpuconv.seeding.generator().random()
    watching = Watcher(out=tmp_path / "watched")
    make_trainer().fit(data, 2, 8, out=tmp_path / "watched", observers=[watching, Fidget(watching)])

    alone, watched = ((tmp_path / run / "model.safetensors").read_bytes() for run in ("alone", "watched"))
    assert alone == watched
    assert gpuconv.seeding.generator().random() == afterwards
    [line] = [it for it in caplog.messages if "display" in it]
    assert str(tmp_path / "watched" / "frames") in line
    frames = sorted(it.name for it in (tmp_path / "watched" / "frames").iterdir())
    assert (frames[0], frames[-1]) == ("step-0000000.png", "step-0000004.png")


def test_a_loop_of_ones_own_is_filmed_and_its_maps_change(make_trainer, data, tmp_path):
    trainer, (x, y) = make_trainer(), data
    trainer.optimizer.lr = 1
    for _ in range(2):
        viewer = trainer.view(x, y, record=tmp_path / "run.gif")
        trainer.step(x[:8], y[:8])
    viewer.close()
    trainer.step(x[:8], y[:8])
    with Image.open(tmp_path / "run.gif") as film:
        maps = [film.seek(i) or np.array(film.convert("RGB").crop((230, 60, 1160, 720))) for i in (0, 2)]
        assert film.n_frames == 3
    assert (abs(maps[0].astype(int) - maps[1]).max(axis=-1) > 40).sum() > 1000


def test_a_viewer_that_cannot_write_leaves_the_run_alone(make_trainer, data, tmp_path, caplog):
    (tmp_path / "frames").write_text("in the way")
    assert len(make_trainer().fit(data, 1, 8, None, tmp_path, True)) == 1
    assert any("the viewer has stopped" in it for it in caplog.messages)
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["run.mp4", "file/run.gif"])
def test_a_film_that_cannot_be_written_is_refused_before_training(make_trainer, data, tmp_path, name):
    (tmp_path / "file").touch()
    trainer = make_trainer()
    with pytest.raises(gpuconv.Error, match="run"):
        trainer.fit(data, 1, 8, record=tmp_path / name)
    assert trainer.steps == 0


def test_a_change_of_rate_takes_effect_and_is_logged(make_trainer, build, data, caplog):
    changed, scheduled = make_trainer(), Trainer(build(), optim.SGD(optim.StepDecay(0.1, [1], 0.5), 0.9))
    for step in range(2):
        for trainer in changed, scheduled:
            trainer.step(data[0][:8], data[1][:8])
        if step == 0:
            changed.scale_rate(0.5)
    np.testing.assert_equal(changed.model.state_dict(), scheduled.model.state_dict())
    assert "learning rate changed from 0.1 to 0.05 after step 1" in caplog.text


@pytest.mark.parametrize(("cost", "frames_a_second"), [(0.0005, 30), (0.1, 0.4)])
def test_the_frame_rate_adapts_to_the_cost_of_a_frame(cost, frames_a_second):
    now, frames = 0.0, 0
    pacer = Pacer(watcher._FRAME_SHARE, 30, clock=lambda: now)
    while now < 200:
        now += 0.001
        if pacer.is_due:
            with pacer.frame():
                now += 3 if frames == 5 else cost  # One frame compiles a shader.
            frames += 1
    assert frames / now == pytest.approx(frames_a_second, rel=0.06)


def test_a_long_curve_stays_short_and_keeps_its_shape():
    curve = Curve()
    for step in range(5000):
        curve.add(step, 2.0 * step)
    steps, values = curve.points()
    assert len(steps) <= 512
    assert steps[-1] > 4980
    np.testing.assert_allclose(values, 2 * steps)
