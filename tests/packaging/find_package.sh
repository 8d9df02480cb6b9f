#!/usr/bin/env bash
# find_package(phirisk) gives the shared and the static library, and the MPI ones on request.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

has_mpi=OFF
[[ ! -e $library_folder/libphirisk-mpi.so ]] || has_mpi=ON
build_project find_package -DCMAKE_PREFIX_PATH="$prefix" -DEXPECT_MPI="$has_mpi"
expect_linkage build/shared build/static
