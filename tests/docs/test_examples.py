"""The manual's code, run page by page as a reader would run it."""

import re
from pathlib import Path

import pytest
import typer

from gpuconv.cli import app
from tests.docs.manual import PAGES, fences, gpuconv_arguments, language, python, shell_lines

# Shell lines that are not run, by how they start. Those of gpuconv are still parsed.
NOT_RUN = {
    "gpuconv check": "takes a minute; tests/cli/test_check.py runs it",
    "gpuconv train (nin-cifar10|resnet9-cifar10)": "a large network; tests/models steps through each recipe",
    r"(\w+=\S+ )*mpiexec ": "needs a launcher; tests/training/test_ranks.py uses one",
    r"pip |python -m venv |\.venv": "changes the environment; tests/test_install.py installs in a new one",
    "make (demo|test|lint)|pytest ": "runs these tests, or a command that they run",
    r"make bench|(xvfb-run .*)?python -m bench": "a benchmark, which takes minutes and needs other engines",
}
NOT_CODE = {"text", "json"}
# These compile few kernels. The other pages are marked slow.
QUICK = {"docs/adding-an-op.md", "docs/caffe.md", "docs/inference.md", "docs/onnx.md"}


def is_run(line):
    return not any(re.match(start, line) for start in NOT_RUN)


def run(line):
    assert line.startswith("gpuconv "), f"{line!r} sets a variable, so give a reason in NOT_RUN"
    arguments = gpuconv_arguments(line)
    if arguments[0] == "view" and not {"--snapshot", "--record"} & {*arguments}:
        arguments += ["--snapshot", "view.png"]  # In place of the window.
    assert not app(arguments, standalone_mode=False), line


def needs_torch(page):
    return any("import torch" in it.content for it in fences(page))


def has_work(page):
    return any(
        language(it) == "python" or (language(it) == "sh" and any(map(is_run, shell_lines(it))))
        for it in fences(page)
    )


def marked(page):
    marks = [pytest.mark.slow] * (page not in QUICK) + [pytest.mark.torch] * needs_torch(page)
    return pytest.param(page, marks=marks)


@pytest.mark.parametrize("page", [it for it in PAGES if fences(it)])
def test_every_block_is_valid_and_is_run_or_excused(page):
    commands = typer.main.get_command(app).commands
    for fence in fences(page):
        assert language(fence) in {"python", "sh", "wgsl", *NOT_CODE}
        if language(fence) == "python":
            python(page, fence)
        for line in shell_lines(fence) if language(fence) == "sh" else ():
            if arguments := gpuconv_arguments(line):
                commands[arguments[0]].make_context(arguments[0], arguments[1:])
            else:
                assert not is_run(line), f"{line!r} is not a gpuconv command, so give a reason in NOT_RUN"


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", [marked(it) for it in PAGES if has_work(it)])
def test_the_page_runs(page, readers_variables):
    if needs_torch(page):
        pytest.importorskip("torch").manual_seed(0)
    # The README and the pages for newcomers must stand alone.
    stands_alone = page in {
        "README.md",
        "docs/adding-an-op.md",
        "docs/from-pytorch.md",
        "docs/models.md",
        "docs/expressions.md",
    }
    variables = {"__name__": "__main__", **({} if stands_alone else readers_variables(page))}
    for fence in fences(page):
        if language(fence) == "python":
            exec(python(page, fence), variables)
        elif language(fence) == "wgsl":
            Path(fence.info.split()[1]).write_text(fence.content)
        elif language(fence) == "sh":
            for line in filter(is_run, shell_lines(fence)):
                run(line)
