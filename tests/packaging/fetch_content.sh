#!/usr/bin/env bash
# FetchContent builds phirisk from a git URL, inside another project.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

git -C "$root" rev-parse --git-dir >/dev/null 2>&1 || skip "the sources are not a git checkout"

# A repository of the working tree, so that changes not yet committed are tested too.
git init --quiet --bare --initial-branch main phirisk.git
snapshot=(git -C "$root" --git-dir "$work/phirisk.git" --work-tree .)
"${snapshot[@]}" add --all
"${snapshot[@]}" -c user.name=test -c user.email=test -c commit.gpgsign=false commit -q -m Snapshot

# Unoptimised and without nvcc, because the other builds cover those and this one must be quick.
build_project fetch_content -DPHIRISK_URL="file://$work/phirisk.git" \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG= -DPHIRISK_CUDA=OFF
! find build -name 'libphirisk*.a' -o -name 'libphirisk-mpi*' -o -path '*/src/mpi/*.o' | grep . ||
    die "those were built, though nothing links them"
quietly cmake --build build --target static
expect_linkage build/shared build/static
