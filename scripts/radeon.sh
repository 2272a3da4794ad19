#!/bin/sh
# radeon.sh CHIP COMMAND...
# Runs a command on Mesa's driver for AMD cards, with no card: Mesa's own test shim stands in for the kernel's
# device. Shaders compile to the chip's machine code and commands are recorded, but nothing executes.
# CHIP is one of Mesa's names, such as navi31. It needs Debian 12, whose backports it unpacks on first use.
set -eu

home=${XDG_CACHE_HOME:-$HOME/.cache}/gpuconv/radeon
libraries=$home/usr/lib/x86_64-linux-gnu

fetch() {
    work=$(mktemp -d)
    # shellcheck disable=SC2016 # The variable is apt's.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | head -n 1)
    echo "deb $mirror bookworm-backports main" >"$work/sources.list"
    mkdir -p "$work/lists/partial" "$work/root" "$(dirname "$home")"
    cat >"$work/apt.conf" <<END
Dir::Etc::SourceList "$work/sources.list"; Dir::Etc::SourceParts "$work/none";
Dir::State::Lists "$work/lists"; Dir::Cache "$work"; APT::Sandbox::User "root";
END
    apt-get -qq -c "$work/apt.conf" update
    for package in libdrm2 libdrm-amdgpu1 mesa-drm-shim mesa-vulkan-drivers; do
        (cd "$work" && apt-get -qq -c apt.conf download "$package/bookworm-backports")
        dpkg-deb --extract "$work/${package}_"*.deb "$work/root"
    done
    mv "$work/root" "$home"
    rm -r "$work"
}

[ -d "$home" ] || fetch >&2
driver=$home/usr/share/vulkan/icd.d/radeon_icd.json
chip=$1
shift
exec env AMDGPU_GPU_ID="$chip" LD_LIBRARY_PATH="$libraries" LD_PRELOAD="$libraries/libamdgpu_noop_drm_shim.so" \
    VK_DRIVER_FILES="$driver" VK_ICD_FILENAMES="$driver" MESA_SHADER_CACHE_DISABLE=true "$@"
