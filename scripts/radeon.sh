#!/bin/sh
# radeon.sh CHIP COMMAND...
# Runs a command on Mesa's driver for AMD cards, with no card: Mesa's own test shim stands in for the kernel's
# device. Shaders compile to the chip's machine code and commands are recorded, but nothing executes.
# CHIP is one of Mesa's names, such as navi31. It needs Debian 12, whose backports it unpacks on first use.
set -eu

home=${XDG_CACHE_HOME:-$HOME/.cache}/gpuconv/radeon
libraries=$home/usr/lib/x86_64-linux-gnu

[ -d "$home" ] || sh "$(dirname "$0")/debian.sh" bookworm-backports "$home" \
    libdrm2 libdrm-amdgpu1 mesa-drm-shim mesa-vulkan-drivers >&2
driver=$home/usr/share/vulkan/icd.d/radeon_icd.json
chip=$1
shift
exec env AMDGPU_GPU_ID="$chip" LD_LIBRARY_PATH="$libraries" LD_PRELOAD="$libraries/libamdgpu_noop_drm_shim.so" \
    VK_DRIVER_FILES="$driver" VK_ICD_FILENAMES="$driver" MESA_SHADER_CACHE_DISABLE=true "$@"
