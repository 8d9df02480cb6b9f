#!/usr/bin/env bash
# A plain build has machine code for every supported GPU that the toolkit knows, and PTX.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

! grep CUDA_ARCHITECTURES "$root/CMakePresets.json" || die "a preset chooses its own GPUs"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
nvcc=$(sed -n 's/^CUDAToolkit_NVCC_EXECUTABLE:[A-Z]*=//p' "$1/CMakeCache.txt")
unset CUDAARCHS
quietly cmake -S "$root" -B "$work" -G Ninja -DCUDAToolkit_ROOT="${nvcc%/bin/nvcc}" \
    -DPHIRISK_{TESTS,MPI,COMMAND,EXAMPLES,BENCHMARKS,INSTALL}=OFF
targets=$(grep -m 1 generate-code "$work/build.ninja" | grep -oE 'code=\[[^]]*')

# Code for X.Y runs on X.Z where Z >= Y.
is_covered() {
    local number
    for ((number = $1 / 10 * 10; number <= $1; number++)); do
        ! grep -qw "sm_$number" <<<"$targets" || return 0
    done
    return 1
}

for gpu in $("$nvcc" --list-gpu-code | tr -cd '0-9\n'); do
    ((gpu < 75)) || is_covered "$gpu" || die "there is no code for sm_$gpu in $targets"
done
grep -q compute_ <<<"$targets" || die "there is no PTX for later GPUs in $targets"
