"""All that a trainer's next step depends on, as plain values: for checkpoints, and for the other ranks."""

from dataclasses import dataclass

from gpuconv.compiler.algorithms import Algorithm
from gpuconv.errors import Error
from gpuconv.graph import Array
from gpuconv.nn import Parameter
from gpuconv.training import ranks
from gpuconv.training.history import Epoch
from gpuconv.training.stepper import Stepper


@dataclass(frozen=True)
class Counters:
    steps: int
    batches: int
    seed: int
    rate_changes: list[tuple[int, float]]
    history: list[Epoch]
    algorithms: dict[str, Algorithm]
    loss_scale: tuple[float, float] | None
    late_moments: dict[str, int]
    """The step at which each moment began, unless it was the first."""

    @classmethod
    def of(cls, trainer: Stepper) -> "Counters":
        return cls(
            trainer.steps,
            trainer.batches,
            trainer.seed,
            trainer.rate_changes,
            trainer.history,
            trainer.algorithms,
            trainer.loss_scale.read() if trainer.loss_scale else None,
            {
                name: trainer.first_steps[key]
                for key, name in _moment_names(trainer).items()
                if trainer.first_steps.get(key)
            },
        )


def moments_of(trainer: Stepper) -> dict[str, Array]:
    """The optimiser's arrays, named as in "velocity/conv1.weight" and laid out as `state_dict` is."""
    moments = trainer.moments
    return {
        name: key[0].in_public_layout(moments[key].read()) for key, name in _moment_names(trainer).items()
    }


def _moment_names(trainer: Stepper) -> dict[tuple[Parameter, str], str]:
    names = trainer.model.parameter_names()
    return {(it, kind): f"{kind}/{names[it]}" for it, kind in trainer.moments if it in names}


def restore(
    trainer: Stepper, counters: Counters, weights: dict[str, Array], moments: dict[str, Array]
) -> None:
    parameters = dict(trainer.model.named_parameters())
    states = {}
    for key, array in moments.items():
        kind, _, name = key.partition("/")
        if name not in parameters or array.shape != parameters[name].shape:
            raise Error(f"the optimiser's array {key!r} belongs to no parameter of this model")
        states[trainer.moment(parameters[name], kind)] = parameters[name].in_stored_layout(array)
    current = set(parameters.values())
    for (parameter, kind), state in trainer.moments.items():
        if (
            parameter in current
            and parameter.trainable
            and kind in trainer.optimizer.moments()
            and state not in states
        ):
            raise Error(
                f"the optimiser's {kind} is missing for {trainer.model.parameter_names()[parameter]!r}"
            )
    trainer.model.load_state_dict(weights)
    for state, array in states.items():
        state.write(array)
    trainer.steps, trainer.batches, trainer.seed = counters.steps, counters.batches, counters.seed
    trainer.rate_changes, trainer.history = list(counters.rate_changes), list(counters.history)
    began = {key: counters.late_moments.get(name, 0) for key, name in _moment_names(trainer).items()}
    if began != trainer.first_steps or not counters.algorithms.items() <= trainer.algorithms.items():
        trainer.first_steps = began
        trainer.algorithms |= counters.algorithms
        trainer.forget_plans()
    if trainer.loss_scale and counters.loss_scale:
        trainer.loss_scale.write(*counters.loss_scale)


def follow_rank_zero(trainer: Stepper) -> None:
    if trainer.part.ranks == 1:
        return
    if trainer.part.rank == 0:
        ranks.broadcast((Counters.of(trainer), trainer.model.state_dict(), moments_of(trainer)))
    else:
        restore(trainer, *ranks.broadcast((Counters.of(trainer), dict[str, Array](), dict[str, Array]())))
