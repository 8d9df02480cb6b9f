#!/usr/bin/env bash
# Each installed header stands alone as strict C99 and as C++, and C++ links what it declares.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

warnings=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror)
[[ $("$CC" --version) == *clang* ]] && cxx=clang++ || cxx=g++

# Prints a program that uses each of the header's initialisers and exported functions.
write_program() {
    local header=$1
    echo "#include <phirisk/${header##*/}>"
    grep -ow 'phi_\w*' "$header" | sort -u | grep -Fxf exported |
        sed 's/.*/void (*a_&)(void) = (void (*)(void))&;/'
    echo "int main(void) {"
    sed -nE 's/^#define (PHI_\w+)_INIT\b.*/{ \L\1\E value = \1_INIT; (void)value; }/p' "$header"
    echo "return 0; }"
}

find "$library_folder" \( -name libphirisk.so -o -name libphirisk-mpi.so \) \
    -exec nm --dynamic --defined-only --just-symbols {} \; >exported
! grep -v '^phi_' exported || die "those exported symbols lack the phi_ prefix"
! grep -ohP 'static inline \w+ \K\w+(?=_default\(void\))' "$prefix"/include/phirisk/*.h |
    sed 's/$/_init/' | grep -Fxvf exported || die "init.h lacks those twins"

for header in "$prefix"/include/phirisk/*.h; do
    flags=(-I "$prefix/include" -L "$library_folder" -lphirisk)
    if [[ $header == */distributed.h ]]; then
        read -ra mpi < <(pkg-config --cflags --libs mpi-c | sed -E 's/(^| )-I/ -isystem /g')
        flags+=(-lphirisk-mpi -DOMPI_SKIP_MPICXX "${mpi[@]}")
    fi
    write_program "$header" >program.c
    "$CC" -std=c99 "${warnings[@]}" program.c "${flags[@]}"
    for standard in c++11 c++20; do
        "$cxx" -std="$standard" "${warnings[@]}" -x c++ program.c "${flags[@]}"
    done
done
