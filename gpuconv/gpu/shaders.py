"""Rendering the templates in wgsl/."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

Constant = bool | int | float | tuple[int, ...] | tuple[tuple[float, ...], ...]


def _literal(value: Constant) -> str:
    """A WGSL literal. Numbers stay abstract, so one constant serves both u32 and i32 arithmetic."""
    if isinstance(value, tuple) and isinstance(value[0], tuple):
        return str(value).replace("(", "array(")
    if isinstance(value, tuple):
        return f"vec{len(value)}{value}"
    return str(value).lower()


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files("gpuconv.wgsl").joinpath(name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["literal"] = _literal
    return templates


def render(template: str, **variables: object) -> str:
    included: set[str] = set()

    def first_time(name: str) -> bool:
        """Guards a file that both a kernel and its epilogue may include."""
        is_first = name not in included
        included.add(name)
        return is_first

    return _templates().get_template(template).render(variables, first_time=first_time)
