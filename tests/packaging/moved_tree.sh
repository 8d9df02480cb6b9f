#!/usr/bin/env bash
# An installed tree that has been moved still finds its libraries and its CUDA module.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

moved=$work/moved
mv "$prefix" "$moved"
module=$moved${library_folder#"$prefix"}/libphirisk-cuda.so
[[ -e $module ]] || die "the CUDA module was not installed beside libphirisk"
! grep -E 'not found|undefined symbol' <(ldd -r "$module" 2>&1) || die "the module cannot load"
# Nor may it need the loader's cache or path to list the toolkit.
loader=$(readelf --program-headers "$moved/bin/phirisk" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
quietly env -u LD_LIBRARY_PATH "$loader" --inhibit-cache --list "$module" ||
    die "the module has no run path to the toolkit"
! grep . <(find "$moved" -name '*emulator*.so') || die "the emulator was installed"
expect_fit "$moved/bin/phirisk" --device cpu

# To see the module found without a GPU, the emulator takes its place and an empty library the
# driver's. The emulator names itself, so the build tree's module cannot pass for it.
cp "$built/libphirisk-cuda-emulator.so" "$module"
mkdir driver
"$CC" -shared -x c /dev/null -o driver/libcuda.so.1
export LD_LIBRARY_PATH=$work/driver
unset PHIRISK_CUDA_MODULE
grep -qi emulator <("$moved/bin/phirisk" devices) || die "the moved tree did not load its module"
expect_fit "$moved/bin/phirisk" --device cuda
