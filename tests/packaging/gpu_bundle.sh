#!/usr/bin/env bash
# The bundle's `run` leaves two files, reports failures, and gives the ledger the card's own rates.
# The card here is the ledger's RTX 4090, so each time must equal the one that is set beside it.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

built=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p bundle/{bin,lib}
ln -s "$built"/bin/{phirisk,bench_gpu} bundle/bin
ln -s "$built/libphirisk-cuda-ledger.so" bundle/lib
ln -s "$(type -P true)" bundle/bin/bench_gpu_checks
printf '#!/bin/sh\necho a planted failure\nexit 3\n' >bundle/bin/test_planted
printf '#!/bin/sh\nexit 1\n' >bundle/bin/compute-sanitizer
chmod +x bundle/bin/{test_planted,compute-sanitizer}
cp "$root/scripts/gpu-bundle-run" bundle/run
echo test >bundle/revision

! PHIRISK_CUDA_MODULE=$built/libphirisk-cuda-ledger.so PHIRISK_LEDGER_CARD=rtx4090 \
    bundle/run --tiny report >output || die "run passed over a failed test"

expect() {
    grep -qE "$1" report/report.md || die "the report lacks '$1':"$'\n'"$(<report/report.md)"
}
[[ $(ls -A report) == $'logs.tar.gz\nreport.md' ]] || die "run left $(ls -A report)"
grep -qx ./ledger.log <(tar -tf report/logs.tar.gz) || die "the archive lacks a log"
expect '^\| check \| passed'
expect '^\| check_with_emulation_variables \| passed'
expect '^\| test_planted \| FAILED: exit status 3'
expect '^a planted failure$'
expect '^Failures: 1\.'
expect '^\| kernel ridge \|.* \| 1\.00 \|'
! grep -E '\| float(32|64) \|' report/report.md | grep -vF '| 1.00 |' ||
    die "those times differ from the ledger's"
