"""Running the same user's code on gpuconv and on PyTorch."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.reference.arrays import relative_errors

RATE = 0.5


def torch_names():
    """PyTorch under the names of `gpuconv.nn`, on channels-last images."""
    torch = pytest.importorskip("torch")

    def channels_last(kind):
        def forward(self, x):
            return kind.forward(self, x.movedim(-1, 1)).movedim(1, -1)

        return type(kind.__name__, (kind,), {"forward": forward})

    own = {
        **{name: channels_last(getattr(torch.nn, name)) for name in ("Conv2d", "AvgPool2d", "BatchNorm2d")},
        "Parameter": lambda array: torch.nn.Parameter(torch.tensor(array, dtype=torch.float32)),
        "concat": torch.cat,
        "stack": torch.stack,
        "where": torch.where,
    }
    return SimpleNamespace(**vars(torch.nn) | vars(torch.nn.functional) | own)


def in_pytorch(model, loss, batches, dtype):
    """The last batch's output at the start, then each step's loss and what the steps change."""
    torch = pytest.importorskip("torch")

    def tensor(array):
        if isinstance(array, tuple):
            return tuple(map(tensor, array))
        return torch.tensor(array, dtype=dtype if array.dtype.kind == "f" else torch.long)

    model = model.to(dtype)
    start = {name: x.detach().numpy().copy() for name, x in model.named_parameters()}
    found = {"output": model.eval()(tensor(batches[-1][0])).detach().numpy()}
    optimizer = torch.optim.SGD(model.train().parameters(), RATE)
    for number, (x, y) in enumerate(batches):
        optimizer.zero_grad()
        (value := loss(model(tensor(x)), tensor(y)).mean()).backward()
        optimizer.step()
        found[f"loss {number}"] = value.item()
    return found | {name: x.detach().numpy() - start[name] for name, x in model.named_parameters()}


def in_gpuconv(model, loss, batches):
    start, found = model.state_dict(), {"output": model.predict(batches[-1][0])}
    trainer = Trainer(model, optim.SGD(RATE), loss)
    for number, (x, y) in enumerate(batches):
        found[f"loss {number}"] = float(trainer.step(x, y).loss)
    return found | {name: x.numpy() - start[name] for name, x in model.named_parameters() if x.trainable}


@pytest.fixture
def errors_against_pytorch():
    """`build(nn)` gives a model and a loss. The result is None where float32 itself is too coarse."""
    torch = pytest.importorskip("torch")

    def compare(build, batches):
        model, loss = build(nn)

        def twin(dtype):
            theirs, their_loss = build(torch_names())
            state = {name: torch.tensor(np.asarray(array)) for name, array in model.state_dict().items()}
            theirs.load_state_dict(state, strict=False)
            return in_pytorch(theirs, their_loss, batches, dtype)

        expected = twin(torch.float64)
        if max(relative_errors(twin(torch.float32), expected).values()) > 1e-5:
            return None
        return relative_errors(in_gpuconv(model, loss, batches), expected)

    return compare


@pytest.fixture
def torch_nn():
    return torch_names()
