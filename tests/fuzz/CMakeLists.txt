# libFuzzer targets, which need Clang. CTest gives each a short seeded run; scripts/fuzz, a long one.

set(targets libsvm table npy model)
phirisk_glob(harness_sources tests/fuzz/*.c)
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR PHIRISK_SANITIZE)
  # Never built: it only tells clang-tidy how these files are compiled.
  add_library(phirisk_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${harness_sources})
  target_link_libraries(phirisk_fuzz_sources PRIVATE phirisk_private_headers)
  return()
endif()

add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

# An instrumented src/io, which the linker takes ahead of the static library's.
phirisk_glob(sources src/io/*.c src/core/arena.c src/core/model.c tests/fuzz/harness.c)
add_library(phirisk_fuzzed OBJECT ${sources})
target_link_libraries(phirisk_fuzzed PUBLIC phirisk-static phirisk_private_headers)
add_custom_target(phirisk-fuzzers)

foreach(target ${targets})
  add_executable(fuzz_${target} ${target}.c)
  target_link_libraries(fuzz_${target} PRIVATE phirisk_fuzzed)
  add_dependencies(phirisk-fuzzers fuzz_${target})

  # New inputs go to the first folder, which keeps them out of the source tree.
  set(found ${CMAKE_CURRENT_BINARY_DIR}/${target})
  file(MAKE_DIRECTORY ${found})
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${target})
  if(target STREQUAL model)
    set(seeds ${PROJECT_SOURCE_DIR}/tests/models)
  endif()
  add_test(NAME fuzz.${target} COMMAND fuzz_${target} -seed=1 -max_total_time=2 -timeout=20
    -dict=${CMAKE_CURRENT_SOURCE_DIR}/tokens.dict ${found} ${seeds})
endforeach()
add_dependencies(phirisk-tests phirisk-fuzzers)
