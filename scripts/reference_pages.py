"""Writes docs/reference.md and docs/commands.md from the signatures, docstrings and options.

python scripts/reference_pages.py
"""

import inspect
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from gpuconv.cli import app

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `python scripts/reference_pages.py`. Edit the source, and run that. -->"

# Each public module, its guide, and its names. A * stands for its `__all__`.
LIBRARY = {
    "gpuconv": (
        "training.md",
        (
            "* Trainer.fit Trainer.step Trainer.finish_step Trainer.evaluate Trainer.gradients "
            "Trainer.scale_rate Trainer.view"
        ),
    ),
    "gpuconv.nn": (
        "models.md",
        (
            "* Module.predict Module.feature_maps Module.classify Module.save Module.state_dict "
            "Module.load_state_dict Module.named_modules Module.named_parameters Module.freeze "
            "Module.unfreeze Module.run_on Module.summary Module.feature_extractor "
            "Parameter.numpy Parameter.assign Sequential.append ZCA.fit"
        ),
    ),
    "gpuconv.optim": ("training.md#optimisers", "* caffe.SGD caffe.Adam caffe.RMSprop"),
    "gpuconv.augment": ("training.md#augmentation", "ColorJitter Crop Cutout Flip"),
    "gpuconv.data": ("data.md", "*"),
    "gpuconv.images": (
        "inference.md#image-format",
        "ImageFormat MeanImage.of Prediction model_input read_image with_preset",
    ),
    "gpuconv.models": ("recipes.md#networks", "*"),
    "gpuconv.models.fine_tuning": ("fine-tuning.md", "fine_tune"),
    "gpuconv.training": (
        "training.md#fit",
        (
            "Epoch Score Observer Observer.started Observer.stepped Observer.reported Observer.suspended "
            "Observer.finished_epoch Observer.closed"
        ),
    ),
    "gpuconv.training.ranks": ("multi-gpu.md", "broadcast count rank"),
}
# Users meet these, but do not call their constructors.
_NOT_CONSTRUCTED = {"Module", "Observer", "GraphModule", "Optimizer", "Traced"}


class _Name(str):
    """A default that is a function or a class, shown as its name alone."""

    def __repr__(self) -> str:
        return str(self)


def _shown(default: Any) -> Any:
    is_named = callable(default) and default is not inspect.Parameter.empty
    return _Name(getattr(default, "__name__", default)) if is_named else default


def _arguments(it: Any) -> str:
    if it.__name__ in _NOT_CONSTRUCTED or (inspect.isclass(it) and issubclass(it, Exception)):
        return ""
    # Module's metaclass hides the signature of a layer's constructor.
    function = it.__init__ if inspect.isclass(it) and not issubclass(it, tuple) else it
    parameters = [
        each.replace(
            annotation=each.empty,
            default=_shown(each.default),
        )
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _summary(it: Any) -> str:
    text = inspect.cleandoc(it.__doc__ or "")
    # Dataclasses and named tuples with no docstring make one up from their fields.
    return "" if text.startswith(f"{it.__name__}(") else " ".join(text.partition("\n\n")[0].split())


def _library() -> Iterator[str]:
    yield "# Library reference"
    yield "Names that are neither here nor in a guide are private, and may change."
    for path, (guide, listed) in LIBRARY.items():
        module = import_module(path)
        names = [name for word in listed.split() for name in (module.__all__ if word == "*" else [word])]
        found: dict[str, Any] = {name: reduce(getattr, name.split("."), module) for name in names}
        yield f"## {path}"
        yield f"Guide: [{guide.partition('#')[0]}]({guide})"
        yield "\n".join(
            f"- `{name}{_arguments(it)}` {_summary(it)}".rstrip()
            for name, it in sorted(found.items())
            if not inspect.ismodule(it)
        )


def _row(parameter: Any) -> str:
    spelling = " / ".join([*parameter.opts, *parameter.secondary_opts])
    shown = f"{spelling} {parameter.metavar or ''}" if spelling.startswith("-") else parameter.metavar
    has_default = not (parameter.required or parameter.default is None or isinstance(parameter.default, bool))
    text = f"{parameter.help or ''} {f'Default: {parameter.default}.' if has_default else ''}"
    cells = f"`{shown.strip()}`", text.strip()
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def _arguments_first(command: Any) -> list[Any]:
    return sorted(command.params, key=lambda it: it.param_type_name != "argument")


def _usage(name: str, command: Any) -> str:
    words = [f"gpuconv {name}"]
    for it in _arguments_first(command):
        if it.param_type_name == "argument":
            word = it.metavar + "..." * (it.nargs == -1)
            words.append(word if it.required else f"[{word}]")
        elif it.required:
            words.append(f"{it.opts[0]} {it.metavar}")
    return " ".join(words)


def _commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    rows = {
        name: {_row(it): it for it in _arguments_first(command)} for name, command in group.commands.items()
    }
    every_row = [row for own in rows.values() for row in own]
    shared = [row for row in dict.fromkeys(every_row) if every_row.count(row) > 2 and row.startswith("| `--")]
    yield "# Commands"
    yield (
        "Results go to standard output, and progress and warnings to standard error. A mistake gives one "
        "message and an exit status other than 0. `gpuconv --version` prints the version."
    )
    for name, command in group.commands.items():
        yield f"## {name}"
        yield f"`{_usage(name, command)}`"
        yield " ".join(command.help.split())
        if own := [row for row in rows[name] if row not in shared]:
            yield _table(own)
        if names := [f"`{it.opts[0]}`" for row, it in rows[name].items() if row in shared]:
            yield f"[Shared options](#shared-options): {', '.join(names)}."
    yield "## Shared options"
    yield _table(shared)


def pages() -> dict[Path, str]:
    parts = {"reference.md": _library(), "commands.md": _commands()}
    return {DOCS / name: "\n\n".join([NOTICE, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8", newline="\n")
