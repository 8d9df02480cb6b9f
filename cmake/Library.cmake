# libphirisk and libphirisk-mpi, each shared and static from one set of objects.

# Inside another project that does not install phirisk, these targets are built only if linked.
function(phirisk_build_on_demand)
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT PHIRISK_INSTALL)
    set_target_properties(${ARGN} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Defines the shared library `name` and the static library `name`-static from object libraries.
function(phirisk_add_library name)
  add_library(${name} SHARED)
  add_library(${name}-static STATIC)
  foreach(target ${name} ${name}-static)
    add_library(phirisk::${target} ALIAS ${target})
    foreach(objects ${ARGN})
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
    endforeach()
    target_include_directories(${target} INTERFACE
      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  endforeach()
  set_target_properties(${name} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
  phirisk_require_defined_symbols(${name})
  phirisk_build_on_demand(${name}-static)
endfunction()

# Compiles host/simd/ for one instruction set, once for float and once for double.
function(phirisk_add_simd isa vector_bytes)
  phirisk_glob(sources host/simd/*.c)
  if(NOT sources)
    return()
  endif()
  foreach(bits 32 64)
    set(target phirisk_simd_${isa}_f${bits})
    add_library(${target} OBJECT ${sources})
    target_compile_definitions(${target} PRIVATE
      PHI_ISA=${isa} PHI_VECTOR_BYTES=${vector_bytes} PHI_REAL_BITS=${bits})
    # Vectors are passed only between static functions, so their calling convention is no concern.
    target_compile_options(${target} PRIVATE
      ${ARGN} $<$<NOT:$<CONFIG:Debug>>:-O3> -ffp-contract=fast -fno-math-errno -Wno-psabi)
    target_link_libraries(${target} PRIVATE phirisk_private_headers phirisk_dependencies)
    list(APPEND object_libraries ${target})
  endforeach()
  set(object_libraries ${object_libraries} PARENT_SCOPE)
endfunction()

phirisk_glob(sources
  src/core/*.c src/solvers/*/*.c src/solvers/*/*/*.c src/predict/*.c src/theory/*.c src/io/*.c src/check/*.c
  host/*.c)
add_library(phirisk_objects OBJECT ${sources})
target_link_libraries(phirisk_objects PRIVATE phirisk_private_headers phirisk_dependencies)
set(object_libraries phirisk_objects)

phirisk_add_simd(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  phirisk_add_simd(avx2 32 -mavx2 -mfma)
  phirisk_add_simd(avx512 64
    -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mprefer-vector-width=512)
  target_compile_definitions(phirisk_private_headers INTERFACE PHI_HAVE_X86_SIMD=1)
endif()

phirisk_add_library(phirisk ${object_libraries})
target_link_libraries(phirisk PRIVATE phirisk_dependencies)
target_link_libraries(phirisk-static INTERFACE $<BUILD_INTERFACE:phirisk_dependencies>)

phirisk_glob(sources src/mpi/*.c)
if(PHIRISK_MPI AND MPI_C_FOUND AND sources)
  add_library(phirisk_mpi_objects OBJECT ${sources})
  target_link_libraries(phirisk_mpi_objects PRIVATE
    phirisk_private_headers phirisk_dependencies MPI::MPI_C)
  phirisk_add_library(phirisk-mpi phirisk_mpi_objects)
  phirisk_build_on_demand(phirisk-mpi phirisk_mpi_objects)
  target_link_libraries(phirisk-mpi PUBLIC phirisk MPI::MPI_C PRIVATE phirisk_dependencies)
  target_link_libraries(phirisk-mpi-static PUBLIC phirisk-static MPI::MPI_C)
endif()
