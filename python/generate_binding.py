"""usage: generate_binding.py OUTPUT.c HEADER...

Writes the source of phirisk._binding from the public headers, by cffi's API mode. The compiler
supplies every offset, size and enumerator.
"""

import re
import sys
from pathlib import Path

import cffi

DECLARATIONS = """
#define PHI_ALL_ROWS ...
static const double PHI_DEFAULT;

typedef struct { uint8_t bits; ...; } DLDataType;
typedef struct {
    void *data; int ndim; DLDataType dtype; int64_t *shape, *strides; uint64_t byte_offset; ...;
} DLTensor;
typedef struct { DLTensor dl_tensor; ...; } DLManagedTensor;

extern "Python" int on_progress(const phi_progress *progress);
int poll_python(const phi_progress *progress, void *next_seconds);
"""

SOURCE = """
#include <dlpack/dlpack.h>
#include <phirisk/io.h>

static int on_progress(const phi_progress *progress);

/* Taking the GIL from a busy thread costs 5 ms, so Python hears from a fit ten times a second. */
static int poll_python(const phi_progress *progress, void *next_seconds)
{
    double *next = next_seconds;
    if (progress->seconds < *next) return 0;
    *next = progress->seconds + 0.1;
    return on_progress(progress);
}
"""


def declarations(header: str) -> str:
    """The header without what cffi cannot parse: directives, and the bodies of functions."""
    for pattern, replacement in (
        (r"/\*.*?\*/", ""),
        (r"\\\n", ""),
        (r"^#ifdef __cplusplus$.*?^#endif$", ""),
        (r"^#[^\n]*", ""),
        (r"^static inline ([^{]*)\n\{.*?^\}", r"\1;"),
        (r"^PHI_API\b", ""),
    ):
        header = re.sub(pattern, replacement, header, flags=re.DOTALL | re.MULTILINE)
    return header


def main(output: str, *headers: str) -> None:
    ffi = cffi.FFI()
    for header in headers:
        ffi.cdef(declarations(Path(header).read_text(encoding="utf-8")))
    ffi.cdef(DECLARATIONS)
    ffi.set_source("phirisk._binding", SOURCE)
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
