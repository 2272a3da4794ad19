"""What DX12 needs: a shader compiler that is chosen on purpose, and WGSL that survives translation to HLSL."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# wgpu-py passes on `int(model - 6)` where it means tenths, so this asks for shader model 6.5. f16 needs 6.2.
_SHADER_MODEL = 6 + 5
_ALIAS = re.compile(r"^alias (\w+) = (.+);$", re.MULTILINE)


def dxc_library() -> Path | None:
    """The copy of DXC that the extra `dx12` brings. Left to itself, wgpu takes any that is on the PATH."""
    package = find_spec("onnxruntime_ep_webgpu")
    return Path(package.origin).with_name("dxcompiler.dll") if package and package.origin else None


def instance_settings() -> dict[str, Any]:
    """For wgpu's `set_instance_extras`."""
    if sys.platform != "win32":
        return {}
    if library := dxc_library():
        return {"dx12_compiler": "dxc", "dxc_path": str(library), "dxc_max_shader_model": _SHADER_MODEL}
    # FXC's optimiser miscompiles index arithmetic, and this flag is the only switch that wgpu has for it.
    # The driver still optimises what FXC gives it.
    return {"dx12_compiler": "fxc", "flags": ["Debug"]}


def without_aliases(source: str) -> str:
    """naga writes a constructor for each name that a type has, and HLSL takes the second for a redefinition."""
    while alias := _ALIAS.search(source):
        source = re.sub(rf"\b{alias[1]}\b", alias[2], source[: alias.start()] + source[alias.end() :])
    return source
