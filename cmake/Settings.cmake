# Language standards, warnings and output folders, shared by every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
foreach(language C CXX CUDA)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_EXTENSIONS OFF)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree is laid out like an installed one, with the CUDA module beside libphirisk.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# Keeps the OpenBLAS and the CUDA libraries that were linked, whichever the system prefers.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(options
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef -Wvla
  -Wpointer-arith
  # Compensated sums need each rounding as written. Only host/simd/ fuses multiplies and adds.
  -ffp-contract=off)
if(PHIRISK_WERROR)
  list(APPEND options -Werror)
endif()
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:${options}>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# `omp simd` is a hint, and Clang warns wherever an instruction set cannot follow it.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-Wno-pass-failed>)
add_compile_definitions(_GNU_SOURCE)
add_link_options(LINKER:--as-needed)

if(PHIRISK_SANITIZE)
  set(languages C,CXX)
  # ThreadSanitizer watches the emulated kernels. It also sees every memcpy, so it must see how
  # the CPU's threads hand work over.
  if(PHIRISK_SANITIZE STREQUAL thread)
    set(languages CXX)
    set_source_files_properties(${PROJECT_SOURCE_DIR}/host/workers.c PROPERTIES
      COMPILE_OPTIONS -fsanitize=thread)
  endif()
  set(options -fsanitize=${PHIRISK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:${languages}>:${options}>")
  add_link_options(-fsanitize=${PHIRISK_SANITIZE})
endif()

# Sets `result` to the files that match the patterns, which are relative to the source tree.
function(phirisk_glob result)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Makes an undefined symbol a link error. Clang leaves the sanitizers' own to the program.
function(phirisk_require_defined_symbols target)
  if(NOT PHIRISK_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
endfunction()

add_library(phirisk_public_headers INTERFACE)
target_include_directories(phirisk_public_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

add_library(phirisk_private_headers INTERFACE)
target_include_directories(phirisk_private_headers INTERFACE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_link_libraries(phirisk_private_headers INTERFACE phirisk_public_headers)
