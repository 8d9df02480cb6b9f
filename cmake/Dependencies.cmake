# Finds what phirisk links. docs/install.md lists the same libraries for people.

# Defines the target phirisk_dependency::<name>, or stops and names the Debian package to install.
# Further arguments are subfolders to look in first.
function(phirisk_find_library name header package)
  find_path(PHIRISK_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  find_library(PHIRISK_${name}_LIBRARY ${name} PATH_SUFFIXES ${ARGN})
  mark_as_advanced(PHIRISK_${name}_INCLUDE_DIR PHIRISK_${name}_LIBRARY)
  if(NOT PHIRISK_${name}_INCLUDE_DIR OR NOT PHIRISK_${name}_LIBRARY)
    message(FATAL_ERROR
      "phirisk needs lib${name} and ${header}. On Debian or Ubuntu: apt-get install ${package}")
  endif()
  add_library(phirisk_dependency::${name} UNKNOWN IMPORTED)
  set_target_properties(phirisk_dependency::${name} PROPERTIES
    IMPORTED_LOCATION ${PHIRISK_${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PHIRISK_${name}_INCLUDE_DIR})
endfunction()

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

# Any build of OpenBLAS works. Only the OpenMP one has a thread count for each calling thread.
phirisk_find_library(openblas openblas_config.h libopenblas-openmp-dev openblas-openmp openblas)
phirisk_find_library(lapacke lapacke.h liblapacke-dev)
phirisk_find_library(z zlib.h zlib1g-dev)
phirisk_find_library(csv csv.h libcsv-dev)
phirisk_find_library(jansson jansson.h libjansson-dev)
if(PHIRISK_COMMAND)
  phirisk_find_library(popt popt.h libpopt-dev)
endif()

set(PHIRISK_LIBRARY_NAMES openblas lapacke z csv jansson)
list(TRANSFORM PHIRISK_LIBRARY_NAMES PREPEND phirisk_dependency:: OUTPUT_VARIABLE libraries)
add_library(phirisk_dependencies INTERFACE)
target_link_libraries(phirisk_dependencies INTERFACE
  ${libraries} OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)

if(PHIRISK_MPI)
  find_package(MPI QUIET COMPONENTS C)
  if(NOT MPI_C_FOUND)
    message(STATUS "phirisk: no MPI library was found, so phirisk-mpi is left out")
  endif()
endif()

# The first toolkit whose cuBLAS takes 64-bit sizes. scripts/cuda-names holds the code to it.
set(oldest_toolkit 12.0)
if(PHIRISK_CUDA OR (PHIRISK_TESTS AND PHIRISK_EMULATOR))
  find_package(CUDAToolkit ${oldest_toolkit} QUIET)
  if(CUDAToolkit_FOUND AND TARGET CUDA::cublas AND TARGET CUDA::cusolver)
    set(PHIRISK_HAVE_TOOLKIT ON)
  else()
    message(STATUS
      "phirisk: no CUDA toolkit ${oldest_toolkit} or newer with cuBLAS and cuSOLVER was "
      "found, so the CUDA module is left out and this build runs on the CPU only. "
      "Set CUDAToolkit_ROOT if there is one.")
  endif()
endif()
