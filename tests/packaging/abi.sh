#!/usr/bin/env bash
# The binary interface has changed only by addition, and the check of that tells the difference.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

"$root/scripts/abi" check "$library_folder" "$prefix/include"

mkdir -p sample/phirisk
cat >original.h <<'END'
typedef enum phi_colour { PHI_RED = 0, PHI_BLUE = 1 } phi_colour;
typedef struct phi_pen { int size; double width; long ink; /* end */ } phi_pen;
typedef struct phi_point { double x, y; /* last */ } phi_point;
typedef int (*phi_callback)(int step);
int phi_draw(const phi_pen *pen, int count) { return 0; }
int phi_erase(void) { return 0; }
END
"$CC" -shared -x c /dev/null -o sample/libphirisk-mpi.so

# abi_after ACTION SED_SCRIPT: runs scripts/abi on the sample library with that edit.
abi_after() {
    sed "$2" original.h >sample/phirisk/sample.h
    "$CC" -shared -w -x c sample/phirisk/sample.h -o sample/libphirisk.so || die "$2 is a bad edit"
    "$root/scripts/abi" "$1" sample "$work/sample" sample.txt >output 2>&1
}

allows() {
    abi_after check "$2" || die "the check refused $1: $(<output)"
}

refuses() {
    ! abi_after check "$2" || die "the check allowed $1"
    grep -qE 'only by addition|ends in padding' output || die "the check broke on $1: $(<output)"
}

abi_after record ''
allows "a field at a struct's end" 's|/\* end \*/|double slant;|'
allows "a new enumerator" 's/PHI_BLUE = 1/&, PHI_GREEN = 2/'
allows "a new function" 's/^int phi_erase.*/& int phi_fill(void) { return 0; }/'
refuses "a field in the middle" 's/long ink;/double slant; &/'
refuses "a field in the padding" 's/int size;/& int slant;/'
refuses "a new type for a field" 's/long ink/double ink/'
refuses "a change beside an addition" 's|long ink; /\* end \*/|double ink; double slant;|'
refuses "padding at a struct's end" 's|/\* end \*/|int slant;|'
refuses "growth of a struct with no size" 's|/\* last \*/|double z;|'
refuses "a renumbered enumerator" 's/PHI_BLUE = 1/PHI_BLUE = 2/'
refuses "a new type for a parameter" 's/int count/long count/'
refuses "a new type for a callback" 's/int step/double step/'
refuses "a function no longer exported" 's/^int phi_erase/static &/'
