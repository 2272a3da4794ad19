"""Loading wgpu's native library. It uses private names, so pyproject.toml caps the versions."""

import copy
import re
from contextlib import suppress
from functools import cache
from typing import Any

from gpuconv.gpu import dx12


@cache
def load_backend() -> None:
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    _speed_up_cffi()
    # A program that used wgpu first has settled these. On DX12 each kernel is verified all the same.
    with suppress(RuntimeError):
        set_instance_extras(**dx12.instance_settings())


def _speed_up_cffi() -> None:
    from wgpu.backends.wgpu_native import ffi

    parser = ffi._parser

    # For each C type that wgpu first names, cffi parses all of the header's 400 type names again, which
    # adds over a second to every start. This shows it only the names that the type mentions.
    def parse_type(text: str) -> Any:
        words, narrow = set(re.findall(r"\w+", text)), copy.copy(parser)
        narrow._declarations = {
            name: it for name, it in parser._declarations.items() if name.split()[-1] in words
        }
        return type(parser).parse_type(narrow, text)

    parser.parse_type = parse_type
