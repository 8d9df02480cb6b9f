# Each folder here is one Criterion program, test_<folder>, unless it has its own CMakeLists.txt.

pkg_check_modules(Criterion REQUIRED IMPORTED_TARGET criterion)
add_custom_target(phirisk-tests)
# Criterion's assertions store an int in a bit field.
add_compile_options(-Wno-conversion)

if(PHIRISK_EMULATOR AND PHIRISK_HAVE_TOOLKIT
    AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/emulator/CMakeLists.txt)
  enable_language(CXX)
  add_subdirectory(emulator)
endif()
if(TARGET phirisk-cuda-emulator)
  set_target_properties(phirisk-cuda-emulator phirisk-cuda-ledger PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# The tests' own code takes longer to optimise fully than to run.
add_compile_options($<$<CONFIG:Release>:-O1>)
if(PHIRISK_SANITIZE)
  add_compile_options($<$<CONFIG:Debug>:-Og>)
endif()

# Tests read these paths from the environment. Each is left unset where the file is not built.
add_library(phirisk_test_environment OBJECT support/environment.c)
target_compile_definitions(phirisk_test_environment PRIVATE
  DEFAULT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
function(phirisk_set_default_path macro target)
  if(TARGET ${target})
    target_compile_definitions(phirisk_test_environment PRIVATE ${macro}="$<TARGET_FILE:${target}>")
  endif()
endfunction()
phirisk_set_default_path(DEFAULT_EMULATOR phirisk-cuda-emulator)
phirisk_set_default_path(DEFAULT_LEDGER phirisk-cuda-ledger)
phirisk_set_default_path(DEFAULT_COMMAND phirisk-command)
phirisk_set_default_path(DEFAULT_MPI_COMMAND phirisk-mpi-command)

add_library(phirisk_test_common INTERFACE)
target_sources(phirisk_test_common INTERFACE $<TARGET_OBJECTS:phirisk_test_environment>)
target_include_directories(phirisk_test_common INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(phirisk_test_common INTERFACE
  phirisk-static phirisk_private_headers PkgConfig::Criterion)

set(test_libraries phirisk_test_common)
phirisk_glob(sources tests/support/*.c)
list(FILTER sources EXCLUDE REGEX "/environment\\.c$")
if(sources)
  add_library(phirisk_test_support STATIC ${sources})
  target_include_directories(phirisk_test_support PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(phirisk_test_support PRIVATE
    phirisk-static phirisk_private_headers PkgConfig::Criterion)
  list(PREPEND test_libraries phirisk_test_support)
endif()

# Without abort_on_error a leak leaves Criterion's exit status at 0.
set(test_environment
  OMP_WAIT_POLICY=passive
  ASAN_OPTIONS=abort_on_error=1:allocator_may_return_null=1
  UBSAN_OPTIONS=print_stacktrace=1
  TSAN_OPTIONS=halt_on_error=1:abort_on_error=1)

# Registers `program` with CTest as `name`; further arguments go to Criterion. It runs one test at
# a time, because with more it can lose a timeout, and a filter that matches nothing is a failure.
function(phirisk_add_criterion_run name program)
  add_test(NAME ${name} COMMAND ${program} --jobs 1 ${ARGN})
  set_tests_properties(${name} PROPERTIES
    FAIL_REGULAR_EXPRESSION "Tested: 0 " TIMEOUT 600 ENVIRONMENT "${test_environment}")
endfunction()

# Defines and registers test_<folder>, from the C files of tests/<folder>.
function(phirisk_add_test_suite folder)
  phirisk_glob(sources tests/${folder}/*.c)
  if(NOT sources)
    return()
  endif()
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE ${test_libraries})
  # The static library has no folder of its own in which to look for the CUDA module.
  set_target_properties(test_${folder} PROPERTIES BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(phirisk-tests test_${folder})
  phirisk_add_criterion_run(${folder} test_${folder})
endfunction()

# Sends a program's allocations, and the library's, through support/allocations.c.
function(phirisk_watch_allocations program)
  target_link_options(${program} PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup
    LINKER:--wrap=posix_memalign,--wrap=free)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
# The second glob is only there to notice a new CMakeLists.txt.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM folders CMakeLists.txt emulator support)
if(NOT TARGET phirisk-command)
  list(REMOVE_ITEM folders cli)
endif()
if(NOT TARGET phirisk-command OR NOT PHIRISK_INSTALL OR PHIRISK_SANITIZE)
  list(REMOVE_ITEM folders packaging)
endif()
if(NOT TARGET phirisk-mpi)
  list(REMOVE_ITEM folders mpi)
endif()
foreach(folder ${folders})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  else()
    phirisk_add_test_suite(${folder})
  endif()
endforeach()

# What a suite loads or starts is built with it.
function(phirisk_test_needs suite)
  foreach(target ${ARGN})
    if(TARGET ${suite} AND TARGET ${target})
      add_dependencies(${suite} ${target})
    endif()
  endforeach()
endfunction()
phirisk_test_needs(phirisk-tests phirisk-cuda-emulator phirisk-cuda)
phirisk_test_needs(test_backend phirisk-cuda-emulator)
phirisk_test_needs(test_ledger phirisk-cuda-emulator phirisk-cuda-ledger)
phirisk_test_needs(test_check phirisk-cuda-emulator)
phirisk_test_needs(test_cli phirisk-command)
phirisk_test_needs(test_decomposition phirisk-cuda-emulator)
phirisk_test_needs(test_selection phirisk-cuda-emulator)
phirisk_test_needs(test_faults phirisk-cuda-emulator)
phirisk_test_needs(test_ranks phirisk-cuda-emulator)
phirisk_test_needs(test_mpi phirisk-command phirisk-mpi-command phirisk-cuda-emulator)
