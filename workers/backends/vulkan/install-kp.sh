#!/usr/bin/env bash
# Installs kp, for KERNWATCH_VULKAN_DISPATCH=kp, into the interpreter given: install-kp.sh PYTHON
# With a folder as well, it only leaves kp's wheel there.
#
# kp has no wheel, and left alone its build clones from the network, pins NumPy 1 and fails with CMake 4.
set -euo pipefail
python=${1:?give the Python interpreter that kernwatch is installed in}

missing=()
command -v c++ >/dev/null || missing+=(g++)
command -v make >/dev/null || missing+=(make)
[ -e /usr/include/vulkan/vulkan.hpp ] || missing+=(libvulkan-dev mesa-vulkan-drivers glslang-tools)
[ -e /usr/include/fmt/core.h ] || missing+=(libfmt-dev)
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
[ -e "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] || missing+=("python$version-dev")
"$python" -c 'import ensurepip' 2>/dev/null || missing+=("python$version-venv")
if [ ${#missing[@]} -gt 0 ]; then
    echo "Run this first, and then this script again: sudo apt-get install ${missing[*]}" >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m venv "$work"
"$work/bin/pip" install --quiet setuptools wheel 'pybind11-global>=2.13,<3' 'cmake>=3.25,<4'

echo "Building kp, which takes a minute or two" >&2
export VIRTUAL_ENV="$work" # kp fails to tell CMake which Python it is building for; pybind11 goes by this
export PATH="$work/bin:$PATH" CXXFLAGS=-w KOMPUTE_PYTHON_NUM_PARALLEL_THREADS=2
export KOMPUTE_OPT_INSTALL=OFF KOMPUTE_OPT_DISABLE_VULKAN_VERSION_CHECK=ON KOMPUTE_OPT_DISABLE_VK_DEBUG_LAYERS=ON
export KOMPUTE_OPT_USE_BUILT_IN_VULKAN_HEADER=OFF KOMPUTE_OPT_USE_BUILT_IN_FMT=OFF KOMPUTE_OPT_USE_BUILT_IN_PYBIND11=OFF
pip wheel --quiet --no-build-isolation --no-deps --no-cache-dir --wheel-dir "${2:-$work/wheels}" kp==0.9.0
[ $# = 1 ] || exit 0
pip --python "$python" install --quiet --no-deps "$work"/wheels/kp-*.whl
pip --python "$python" install --quiet --no-warn-conflicts 'vulkan>=1.3.275'
echo "Done. kernwatch doctor shows the devices." >&2
