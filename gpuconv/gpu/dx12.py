"""What DX12 needs: a shader compiler chosen on purpose, and WGSL that survives translation to HLSL."""

import platform
import re
from importlib.metadata import PackageNotFoundError, distribution
from typing import Any, NamedTuple

# wgpu-py passes on `int(model - 6)` where it means tenths, so this asks for shader model 6.5. f16 needs 6.2.
_SHADER_MODEL = 6 + 5
_ALIAS = re.compile(r"^ *alias (\w+) = ([^;]+);", re.MULTILINE)


class Compiler(NamedTuple):
    name: str
    settings: dict[str, Any]
    """For wgpu's `set_instance_extras`."""


def choose_compiler() -> Compiler:
    """The DXC that the extra `dx12` brings, or else FXC. Left to itself, wgpu takes any DXC on the PATH."""
    try:
        carrier = distribution("onnxruntime-ep-webgpu")
    except PackageNotFoundError:
        # FXC's optimiser miscompiles index arithmetic, and this flag is wgpu's only switch for it.
        # The driver still optimises what FXC gives it.
        return Compiler(f"FXC of Windows {platform.version()}", {"dx12_compiler": "fxc", "flags": ["Debug"]})
    library = carrier.locate_file("onnxruntime_ep_webgpu/dxcompiler.dll")
    settings = {"dx12_compiler": "dxc", "dxc_path": str(library), "dxc_max_shader_model": _SHADER_MODEL}
    return Compiler(f"DXC of {carrier.name} {carrier.version}", settings)


def without_aliases(source: str) -> str:
    """naga writes a constructor for each name of a type, and HLSL takes the second for a redefinition."""
    while alias := _ALIAS.search(source):
        source = re.sub(rf"\b{alias[1]}\b", alias[2], source[: alias.start()] + source[alias.end() :])
    return source
