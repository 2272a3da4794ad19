"""Loading wgpu's native library. It uses private names, so pyproject.toml caps the versions."""

import copy
import re
import sys
from functools import cache
from typing import Any

from gpuconv.gpu import dx12


@cache
def load_backend() -> str:
    """Gives the name of DX12's shader compiler, which is settled here."""
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    _speed_up_cffi()
    compiler = dx12.choose_compiler()
    try:
        set_instance_extras(**compiler.settings if sys.platform == "win32" else {})
    except RuntimeError:
        return "the compiler that wgpu had already loaded"
    return compiler.name


def _speed_up_cffi() -> None:
    from wgpu.backends.wgpu_native import ffi

    parser = ffi._parser

    # For each C type that wgpu first names, cffi parses all of the header's 400 type names again, which
    # adds over a second to every start. This shows it only the names that the type mentions.
    def parse_type(text: str) -> Any:
        words, narrow = set(re.findall(r"\w+", text)), copy.copy(parser)
        narrow._declarations = {
            name: value for name, value in parser._declarations.items() if name.split()[-1] in words
        }
        return type(parser).parse_type(narrow, text)

    parser.parse_type = parse_type
