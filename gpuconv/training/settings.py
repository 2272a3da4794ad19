"""What must be the same for a run to go on from a checkpoint, or for ranks to share it, as named texts."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpuconv.errors import Error
from gpuconv.nn import Module
from gpuconv.nn.tracing import program_of
from gpuconv.primitives.base import Numbers
from gpuconv.program.program import CONSTANT, Instruction
from gpuconv.text import printable
from gpuconv.training.examples import fingerprint
from gpuconv.training.loop import Run
from gpuconv.training.objective import Objective

Settings = dict[str, str]

_MOST_DIFFERENCES = 6
_LONGEST_TEXT = 200


def settings_of(run: Run, extra: Mapping[str, Any] | None) -> Settings:
    """Left out, and so free to change, are the run's length, its patience, the device and the ranks."""
    trainer = run.trainer
    try:
        own = {
            str(name): json.dumps(it, sort_keys=True, ensure_ascii=False)
            for name, it in dict(extra or {}).items()
        }
    except (TypeError, ValueError) as error:
        raise Error(
            f"settings must map names to numbers, strings, lists or dicts of them ({error})"
        ) from None
    settings = {
        "the data": run.batches.identity(),
        "the validation data": run.evaluation.batches.identity() if run.evaluation else "none",
        "the batch size": str(run.batch_size),
        "the optimiser": _text(trainer.optimizer),
        **_loss_settings(run.objective),
        "the augmentation": _text(trainer.augment),
        "the gradient clipping": _text(trainer.clip_norm),
        "the accumulation": str(trainer.accumulate),
        "the precision": "mixed" if trainer.loss_scale else "f32",
        "the shuffling": "on" if run.shuffle else "off",
        "the keeping of the best epoch": run.keep_best
        if isinstance(run.keep_best, str)
        else "on"
        if run.keep_best
        else "off",
        **_model_settings(trainer.model),
    }
    return {f"the setting {name!r}": text for name, text in own.items()} | settings


def schedule_samples(run: Run, steps: int) -> Settings:
    """A function cannot be compared, but its values at some of the steps taken can."""
    optimizer, samples = run.trainer.optimizer, {}
    for step in sorted({(steps - 1) * quarter // 4 for quarter in range(5)}) if steps else ():
        samples[f"the learning rate at step {step}"] = f"{optimizer.rate(step):.9g}"
        samples[f"the momentum at step {step}"] = f"{optimizer.momentum_at(step):.9g}"
    return samples


def differences(theirs: Settings, ours: Settings) -> str:
    """Empty if there are none."""
    found = [
        f"{name} is {_short(ours.get(name, 'absent'))} here, but {_short(theirs.get(name, 'absent'))} there"
        for name in ours | theirs
        if theirs.get(name) != ours.get(name)
    ]
    more = [f"and {len(found) - _MOST_DIFFERENCES} more"] if len(found) > _MOST_DIFFERENCES else []
    return printable("; ".join(found[:_MOST_DIFFERENCES] + more))


def _model_settings(model: Module) -> Settings:
    settings = {"the class names": _text(None if model.class_names is None else list(model.class_names))}
    for path, module in model.named_modules():
        if (about := module.describe()).settings:
            settings[f"layer {path!r}"] = _call(about.kind, _binding(about.settings))
    for name, parameter in model.named_parameters():
        flags = ("trainable", "rate_scale", "decay_scale", "frozen", "max_norm")
        settings[f"parameter {name!r}"] = _call("", {flag: getattr(parameter, flag) for flag in flags})
    program = program_of(model)
    return settings | {"the program": _digest(program.instructions, program.constants, program.outputs)}


def _binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the pace of batch norm's running statistics, on which no step depends."""
    return {name: value for name, value in settings.items() if name not in {"momentum", "weight_total"}}


def _digest(
    instructions: Sequence[Instruction], constants: Sequence[Numbers], outputs: Sequence[int] = ()
) -> str:
    digest = hashlib.sha256(repr(outputs).encode())
    for instruction in instructions:
        if instruction.primitive == CONSTANT:
            digest.update(constants[instruction.attributes["index"]].astype(np.float64).tobytes())
        else:
            digest.update(
                repr((instruction.primitive, instruction.sources, _binding(instruction.attributes))).encode()
            )
    return digest.hexdigest()[:10]


def _loss_settings(objective: Objective) -> Settings:
    """Its losses over classes and its functions by name, which say more than a digest when they differ."""
    tape, parts = objective.bound.tape, []
    instructions = [tape.instructions[number] for number in objective.loss_instructions]
    for instruction in instructions:
        given = instruction.attributes
        if given.get("gives") == "loss":
            weights = [tape.value(x).array for x in instruction.inputs[2:]]
            options = {"smoothing" if given["kind"] == "cross_entropy" else "margin": given["setting"]}
            parts.append(
                _call(
                    given["kind"], options | {"weighted": fingerprint(weights[0])[:10] if weights else False}
                )
            )
        elif "function" in given:
            parts.append(given["function"])
    # Numbers would change with the model's own instructions, and shapes with the batch size.
    steps = [
        Instruction(
            x.primitive, attributes={key: value for key, value in x.attributes.items() if key != "shape"}
        )
        for x in instructions
    ]
    return {"the loss": ", ".join(parts), "the steps of the loss": _digest(steps, tape.constants)}


def _text(value: Any) -> str:
    if is_dataclass(value) and not isinstance(value, type):
        family = "caffe." if type(value).__module__ == "gpuconv.optim.caffe" else ""
        options = {it.name: getattr(value, it.name) for it in fields(value) if it.repr}
        return _call(family + type(value).__name__, options)
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Real) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, Mapping):
        return _call("", value)
    # Other objects may print their addresses, which differ from run to run.
    return repr(value) if isinstance(value, str | bool | None) else "custom"


def _call(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_text(it)}' for key, it in options.items())})"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
