# shellcheck shell=bash
# Sourced by each check, whose argument is a build folder. It leaves the check in an empty temporary
# folder, with that build installed in $prefix.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

built=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

# The space is there to catch missing quotes.
prefix="$work/installed here"
quietly cmake --install "$built" --prefix "$prefix"
library_folder=$(dirname "$(find "$prefix" -name libphirisk.so)")
export CC=${CC:-cc} PKG_CONFIG_PATH=$library_folder/pkgconfig

skip() {
    echo "skipped: $*"
    exit 77
}

# Prints the names of the libraries that a program loads, directly or not.
loaded_libraries() {
    ldd "$1" | awk '{ print $1 }'
}

# build_project NAME [CMAKE_OPTION...]: builds the project in that folder, with the quick start.
build_project() {
    local name=$1
    shift
    cp -r "$root/tests/packaging/$name" "$work"
    cp "$root/examples/quickstart.c" "$name"
    quietly cmake -S "$name" -B build -G Ninja "$@"
    quietly cmake --build build --parallel "$(nproc)"
}

# expect_fit PROGRAM [OPTION...]: the ridge slope of y = x on 0, 1, 2 is 2/3 at alpha 1.
expect_fit() {
    local program=$1
    shift
    printf 'x,y\n0,0\n1,1\n2,2\n' >line.csv
    quietly "$program" fit line.csv --model line.model "$@"
    "$program" show line.model --json >line.json
    grep -q '0\.666666' line.json || die "$program fitted the wrong slope: $(<line.json)"
}

# expect_linkage SHARED_PROGRAM STATIC_PROGRAM: both run, and only the first loads libphirisk.
expect_linkage() {
    "$1"
    "$2"
    grep -qx 'libphirisk\.so\.[0-9]*' <(loaded_libraries "$1") || die "$1 does not load the soname"
    ! grep libphirisk <(loaded_libraries "$2") || die "$2 is not linked statically"
}
