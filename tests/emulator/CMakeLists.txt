# libphirisk-cuda-emulator.so: the unchanged sources of kernels/, built for the CPU. And
# libphirisk-cuda-ledger.so, which only prices them.

# What code that is compiled against the emulator needs.
add_library(phirisk_emulated_cuda INTERFACE)
target_include_directories(phirisk_emulated_cuda INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(phirisk_emulated_cuda SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(phirisk_emulated_cuda INTERFACE phirisk_private_headers phirisk_dependencies)
# Kernels read rows through vector types and use nvcc's pragmas. A call site is known by its return
# address, which a tail call would not leave.
target_compile_options(phirisk_emulated_cuda INTERFACE
  -fno-strict-aliasing -Wno-unknown-pragmas -fno-optimize-sibling-calls)

phirisk_glob(sources tests/emulator/*.cpp)
add_library(phirisk_emulator OBJECT ${sources})
target_link_libraries(phirisk_emulator PUBLIC phirisk_emulated_cuda)
set_target_properties(phirisk_emulator PROPERTIES CXX_VISIBILITY_PRESET default)
# The sanitizers watch the kernels and the glue. The emulator tells them what it does.
target_compile_options(phirisk_emulator PRIVATE
  -O2 -fno-sanitize=all -fno-semantic-interposition -fcf-protection=none)

set_source_files_properties(${PHIRISK_KERNEL_SOURCES} PROPERTIES LANGUAGE CXX)
# Makes the glue's own allocations sites that a test can fail.
set_source_files_properties(${PHIRISK_GLUE_SOURCES} PROPERTIES
  COMPILE_DEFINITIONS "malloc=emulated_malloc;calloc=emulated_calloc")
set(entry ${PROJECT_SOURCE_DIR}/kernels/entry.c) # the ledger has its own
list(REMOVE_ITEM PHIRISK_GLUE_SOURCES ${entry})
add_library(phirisk_emulated_kernels OBJECT ${PHIRISK_KERNEL_SOURCES} ${PHIRISK_GLUE_SOURCES})
target_link_libraries(phirisk_emulated_kernels PRIVATE phirisk_emulated_cuda)

# Defines the module `name` from the emulated kernels, the emulator and further sources.
function(phirisk_add_emulated_module name)
  add_library(${name} MODULE
    $<TARGET_OBJECTS:phirisk_emulated_kernels> $<TARGET_OBJECTS:phirisk_emulator> ${ARGN})
  target_link_libraries(${name} PRIVATE phirisk_emulated_cuda)
  # It keeps to its own CUDA functions in a program that has the real ones, and keeps its counters
  # when the library unloads it.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic
    LINKER:-z,nodelete)
  phirisk_require_defined_symbols(${name})
endfunction()

phirisk_add_emulated_module(phirisk-cuda-emulator ${entry})
phirisk_glob(sources tests/emulator/ledger/*.c)
phirisk_add_emulated_module(phirisk-cuda-ledger ${sources})
