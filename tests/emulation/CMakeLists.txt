# Tests of the emulator itself, which is linked in here with kernels that hold planted faults.

if(NOT TARGET phirisk_emulator)
  return()
endif()

phirisk_add_test_suite(emulation)
set_source_files_properties(planted.cu PROPERTIES LANGUAGE CXX)
target_sources(test_emulation PRIVATE planted.cu)
target_link_libraries(test_emulation PRIVATE phirisk_emulator)
if(PHIRISK_SANITIZE STREQUAL thread)
  add_test(NAME races-none-planted COMMAND test_emulation --plant nothing)
  foreach(fault first-barrier second-barrier syncwarp atomic)
    add_test(NAME races-without-${fault} COMMAND test_emulation --plant ${fault})
    set_tests_properties(races-without-${fault} PROPERTIES
      PASS_REGULAR_EXPRESSION "data race" ENVIRONMENT TSAN_OPTIONS=symbolize=0)
  endforeach()
elseif(PHIRISK_SANITIZE)
  target_compile_definitions(test_emulation PRIVATE DETECTS_BAD_ACCESS)
endif()
