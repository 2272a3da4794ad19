"""Every shader against the compilers of platforms that these tests do not run on.

Tint, Chrome's compiler, is stricter than wgpu's. naga is what wgpu uses to write Metal's and DX12's shaders.
"""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.portability.modest import DEFAULT_LIMITS
from tests.portability.rendering import engine_shaders, matrix_shaders, viewer_shaders

HERE = Path(__file__).parent


def run(*command, data):
    return subprocess.run(command, input=json.dumps(data), encoding="utf-8", capture_output=True, check=False)


@pytest.fixture
def tint(require):
    """Gives the first error."""
    require(find_spec("wgpudawn"), "wgpudawn, from the dev extra")

    def tint(sources):
        done = run(sys.executable, HERE / "tint.py", data=[DEFAULT_LIMITS, sources])
        return f"exit {done.returncode}: {done.stderr}" if done.returncode else None

    return tint


@pytest.fixture
def naga(require):
    """Gives every error."""
    node = require(shutil.which("node"), "Node.js")
    require((HERE / "node_modules/naga-wasm").is_dir(), "naga: npm ci --prefix tests/portability")

    def naga(sources):
        done = run(node, HERE / "translate.mjs", data=sources)
        assert done.returncode == 0, done.stderr
        errors = []
        for _, it in zip(sources, map(json.loads, done.stdout.splitlines()), strict=True):
            if "error" in it:
                errors.append(it["error"])
            else:
                assert re.search(r"\b(kernel|fragment) \w+ \w+\(", it["msl"])
                errors += stores_that_fxc_rejects(it["hlsl"])
        return errors

    return naga


def stores_that_fxc_rejects(hlsl):
    """Those with a run-time index into a vector or matrix. Arrays may have one."""
    errors = []
    for target, name, subscripts in re.findall(r"^ *((?:\S+\.)?(\w+)(\[.*?\])) = ", hlsl, re.MULTILINE):
        declared = re.search(rf"(?<!return)(?<=\w) {name}((?:\[\d+\])*)(?: =|[;,)])", hlsl)
        indices = outermost_indices(subscripts)[declared[1].count("[") :]
        if not all(re.fullmatch(r"\d+u?", index) for index in indices):
            errors.append(f"FXC rejects a store to {target}")
    return errors


def outermost_indices(subscripts):
    indices, depth = [], 0
    for character in subscripts:
        depth -= character == "]"
        if depth:
            indices[-1] += character
        elif character == "[":
            indices.append("")
        depth += character == "["
    return indices


@pytest.mark.parametrize("kind", ["discrete", pytest.param("software", marks=pytest.mark.slow)])
def test_every_shader_passes_tint_and_translates_to_msl_and_hlsl(kind, tint, naga):
    sources = [*engine_shaders(kind), *viewer_shaders()]
    for_matrix_cores = matrix_shaders()
    assert tint(sources + for_matrix_cores) is None
    assert naga(sources) == []

    text = "".join(sources + for_matrix_cores)
    files = (HERE.parents[1] / "wgsl").rglob("*.wgsl")
    assert [file.name for file in files if file.read_text("utf-8").splitlines()[0] not in text] == []


def kernel(body):
    return f"""
    @group(0) @binding(0) var<storage, read_write> out: vec4f;
    struct Pair {{ vector: vec4f, list: array<vec4f, 2> }}
    @compute @workgroup_size(2)
    fn main(@builtin(local_invocation_index) i: u32) {{
        var vector: vec4f; var list: array<vec4f, 2>; var matrix: mat4x4f; var pair: Pair;
        {body}
        out = vector + list[0] + matrix[0] + pair.vector + pair.list[0];
    }}
    """


def test_tint_rejects_what_wgpu_lets_through(tint):
    assert "uniform control flow" in tint([kernel(""), kernel("if i > 0 { workgroupBarrier(); }")])


def test_translation_fails_on_a_bad_shader(naga):
    unparsed, mistyped = naga([kernel(body) for body in ("", "vector = ;", "vector = vec4u(i);")])
    assert "expected expression" in unparsed
    assert "cannot convert" in mistyped
    # Valid to naga, but Metal has no such type.
    with pytest.raises(AssertionError, match="writeMsl"):
        naga([kernel("vector.x = f32(f64(i));")])


def test_a_store_that_fxc_rejects_is_found(naga):
    allowed = "vector[1] = 1; list[i] = out; list[i][1] = vector[i]; pair.list[i] = out; matrix[1] = out;"
    assert naga([kernel(allowed)]) == []
    traps = ["vector[i] = 1;", "list[0][i] += 1;", "matrix[i] = out;", "pair.vector[i] = 1;"]
    assert [error[:11] for error in naga([kernel(it) for it in traps])] == ["FXC rejects"] * len(traps)
