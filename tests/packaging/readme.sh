#!/usr/bin/env bash
# The C example and the commands in README.md work as they are printed.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

# Prints the lines of the README's code blocks in one language.
blocks() {
    awk -v opening='```'"$1" '/^```/ { inside = $0 == opening; next } inside' "$root/README.md"
}

blocks c >example.c
[[ -s example.c ]] || die "README.md has no C example"
"$CC" -std=c99 -Wall -Wextra -Werror example.c -I "$prefix/include" -L "$library_folder" -lphirisk
export LD_LIBRARY_PATH=$library_folder
./a.out

# The commands run where the sources, a release build and an installation all appear to be. Those
# that fetch, build or install phirisk are left to CI itself, once their scripts are seen to exist.
mkdir build
ln -s "$built" build/release
ln -s "$root/examples" "$root/docs" .
ln -s "$prefix" unspaced
PATH=$work/unspaced/bin:$PATH
PKG_CONFIG_PATH=$work/unspaced${PKG_CONFIG_PATH#"$prefix"}
blocks sh >all-commands
while read -r script; do
    [[ -x $root/$script ]] || die "README.md names $script, which is not a script"
done < <(grep -o '^scripts/[a-z-]*' all-commands)
grep -vE '^(scripts/|(cd|cmake|cpack|ctest|git|sudo) )' all-commands >commands || true
grep -q phirisk commands || die "README.md shows no use of phirisk"
OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
    bash -ex -o pipefail commands
