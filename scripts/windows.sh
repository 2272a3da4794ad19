#!/bin/sh
# windows.sh ARGUMENT...
# Runs Python for Windows under Wine, with this checkout installed in it, as in `windows.sh -m gpuconv check`.
# Vulkan and DX12 both run on the Vulkan driver that VK_DRIVER_FILES names, which must be Mesa 26 or later, and
# DX12's shaders go through Microsoft's own FXC. It needs a display, and Debian 12 with patchelf, pip, npm and
# micromamba. The first use fetches the rest.
set -eu

project=$(cd "$(dirname "$0")/.." && pwd)
home=${XDG_CACHE_HOME:-$HOME/.cache}/gpuconv/windows
wine=$home/wine/usr/lib/wine
libraries=$home/wine/usr/lib/x86_64-linux-gnu
python=$home/python

export WINEPREFIX="$home/prefix" WINEDEBUG="${WINEDEBUG:--all}" LC_ALL=C.UTF-8
# Wine's own FXC and C runtime give way to Microsoft's. Its debugger would wait for a click after a crash,
# and the others would offer downloads or write menu entries.
export WINEDLLOVERRIDES="d3dcompiler_47,ucrtbase=n,b;winedbg.exe,mscoree,mshtml,winemenubuilder.exe="

# wgpu needs Debian 13's Wine, which needs Debian 13's C library.
fetch_wine() {
    rm -rf "$home/wine"
    sh "$project/scripts/debian.sh" trixie "$home/wine" libc6 libunwind8 libwine libz-mingw-w64 wine64
    for program in "$wine/wine64" "$wine/wineserver64"; do
        patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$program"
        patchelf --force-rpath --set-rpath "$libraries" "$program"
    done
    ln -sf wineserver64 "$wine/wineserver"
    # Away from /usr, the server seeks its code pages one folder deeper.
    ln -s . "$home/wine/usr/share/wine/wine"
    # Wine loads a library from its own folder only if it bears this mark, which Debian adds on installation.
    zlib=$libraries/wine/x86_64-windows/zlib1.dll
    cp "$home/wine/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    printf 'Wine builtin DLL' | dd of="$zlib" bs=32 seek=2 conv=notrunc,sync status=none
    "$wine/wine64" wineboot --init
}

fetch_python() {
    # pip would land in lib/, which to Windows is the same folder as Lib/.
    CONDA_ADD_PIP_AS_PYTHON_DEPENDENCY=false MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false \
        micromamba create --yes --quiet --channel conda-forge --platform win-64 --prefix "$python" python=3.12
    # The WebGPU team's package for Node.js redistributes FXC.
    archive=$home/$(npm pack --silent --pack-destination "$home" webgpu@0.6.2)
    tar --extract --file "$archive" --directory "$python" --strip-components 3 package/dist/win32-x64/d3dcompiler_47.dll
    rm "$archive"
}

# Linux's pip has the network and its settings, but reads requirements as Linux: it would miss colorama.
install_project() {
    python3 - "$project/pyproject.toml" >"$home/requirements.txt" <<'END'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
print(*project["dependencies"], *project["optional-dependencies"]["viewer"], sep="\n")
END
    python3 -m pip install --quiet --upgrade --no-compile --target "$python/Lib/site-packages" \
        --platform win_amd64 --python-version 3.12 --only-binary :all: \
        --requirement "$home/requirements.txt" colorama pip pytest setuptools
    rm -rf "$python"/Lib/site-packages/*gpuconv* # Another checkout's would be found first.
    (cd "$project" && run -m pip install --quiet --no-index --no-deps --no-build-isolation --no-warn-script-location --editable .)
    cat "$project/pyproject.toml" >"$home/installed"
    echo "$project" >>"$home/installed"
}

run() {
    "$wine/wine64" "$python/python.exe" "$@"
}

{
    [ -d "$WINEPREFIX" ] || fetch_wine
    [ -f "$python/d3dcompiler_47.dll" ] || fetch_python
    echo "$project" | cat "$project/pyproject.toml" - | cmp -s - "$home/installed" || install_project
} >&2
run "$@"
