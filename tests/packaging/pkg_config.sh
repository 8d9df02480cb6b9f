#!/usr/bin/env bash
# pkg-config gives the flags for the shared and the static library.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

# link PROGRAM PKG_CONFIG_OPTION...: xargs undoes pkg-config's escaping of spaces.
link() {
    local program=$1
    shift
    pkg-config --cflags --libs "$@" phirisk | xargs "$CC" "$root/examples/quickstart.c" -o "$program"
}

version=$(pkg-config --modversion phirisk)
grep -qFw "$version" <("$prefix/bin/phirisk" --version) || die "the command is not version $version"

link shared
# With the link to the shared library gone, -lphirisk means the static one.
rm "$library_folder/libphirisk.so"
link static --static
LD_LIBRARY_PATH=$library_folder expect_linkage ./shared ./static
