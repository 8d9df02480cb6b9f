cmake_minimum_required(VERSION 3.22)
project(phirisk
  VERSION 0.2.0
  DESCRIPTION "Surrogate risk minimisation on GPUs and CPUs, to a proven gap"
  LANGUAGES C)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)

set(tests_by_default OFF)
if(PROJECT_IS_TOP_LEVEL)
  pkg_check_modules(Criterion QUIET criterion)
  if(Criterion_FOUND)
    set(tests_by_default ON)
  endif()
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()

option(PHIRISK_CUDA "Build the CUDA module, if there is a CUDA toolkit" ON)
option(PHIRISK_MPI "Build libphirisk-mpi and phirisk-mpi, if there is an MPI library" ON)
option(PHIRISK_COMMAND "Build the phirisk command" ${PROJECT_IS_TOP_LEVEL})
option(PHIRISK_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(PHIRISK_BENCHMARKS "Build the benchmark programs" ${PROJECT_IS_TOP_LEVEL})
option(PHIRISK_INSTALL "Define the install and package targets" ${PROJECT_IS_TOP_LEVEL})
option(PHIRISK_PYTHON "Build the Python package, and install it in place of the C library" OFF)
option(PHIRISK_TESTS "Build the tests, which need Criterion" ${tests_by_default})
option(PHIRISK_EMULATOR "With the tests, build kernels/ for the CPU, if there are CUDA headers" ON)
option(PHIRISK_WERROR "Treat warnings as errors" OFF)
set(PHIRISK_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/CudaModule.cmake)
include(cmake/Programs.cmake)

if(PHIRISK_PYTHON)
  include(cmake/Python.cmake)
elseif(PHIRISK_INSTALL)
  include(cmake/Install.cmake)
  include(cmake/Packages.cmake)
endif()

if(PHIRISK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
