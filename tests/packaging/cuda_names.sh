#!/usr/bin/env bash
# The CUDA code keeps to the oldest toolkit, and a newer call is noticed even behind a version test.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

"$root/scripts/cuda-names" check

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf '%s\n' '#if CUDART_VERSION >= 12080' 'GPU_CALL(backend, cudaStreamGetDevice, stream, &gpu);' \
    '#endif' >"$work/newer.c"
! "$root/scripts/cuda-names" check "$work" 2>"$work/complaint" || die "a newer call passed"
grep -qx cudaStreamGetDevice "$work/complaint" || die "the call is not named: $(<"$work/complaint")"
