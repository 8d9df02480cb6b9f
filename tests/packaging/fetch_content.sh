#!/usr/bin/env bash
# FetchContent builds phirisk inside another project.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

# Without nvcc, and compiled as the release build was, so that ccache has its objects.
build_project fetch_content -DPHIRISK_SOURCE="$root" -DCMAKE_BUILD_TYPE=Release -DPHIRISK_CUDA=OFF \
    -DPHIRISK_WERROR=ON -DCMAKE_C_COMPILER_LAUNCHER="$(command -v ccache)"
! find build -name 'libphirisk*.a' -o -name 'libphirisk-mpi*' -o -path '*/src/mpi/*.o' | grep . ||
    die "those were built, though nothing links them"
quietly cmake --build build --target static
expect_linkage build/shared build/static
