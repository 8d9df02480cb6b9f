# libphirisk-cuda.so, which libphirisk loads on demand. It does not link libphirisk.

# The emulator builds the same two lists for the CPU.
phirisk_glob(PHIRISK_KERNEL_SOURCES kernels/*.cu)
phirisk_glob(PHIRISK_GLUE_SOURCES kernels/*.c)

if(NOT PHIRISK_CUDA OR NOT PHIRISK_HAVE_TOOLKIT OR NOT PHIRISK_KERNEL_SOURCES)
  return()
endif()

# Sets `result` to machine code for every supported GPU that the toolkit knows, and PTX for later
# ones. Code for X.0 runs on every X.Y, but only code for 8.6 uses the doubled float32 rate of 8.6
# to 8.9. PTX alone would not do: a driver older than the toolkit cannot compile it.
function(phirisk_every_architecture result)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code
    OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" numbers "${known}")
  list(FILTER numbers INCLUDE REGEX "^(75|86|[89]0|[1-9][0-9]0)$")
  list(SORT numbers COMPARE NATURAL)
  list(POP_BACK numbers newest)
  list(TRANSFORM numbers APPEND -real)
  set(${result} ${numbers} ${newest} PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  phirisk_every_architecture(architectures)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
endif()
enable_language(CUDA)
message(STATUS "phirisk: CUDA ${CUDAToolkit_VERSION}, architectures ${CMAKE_CUDA_ARCHITECTURES}")

add_library(phirisk-cuda MODULE ${PHIRISK_KERNEL_SOURCES} ${PHIRISK_GLUE_SOURCES})
set(options -Xptxas=-warn-spills,-warn-lmem-usage -Xcompiler=-Wall,-Wextra)
if(PHIRISK_WERROR)
  list(APPEND options -Werror=all-warnings -Xptxas=-Werror)
endif()
target_compile_options(phirisk-cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
target_link_libraries(phirisk-cuda PRIVATE
  phirisk_private_headers CUDA::cudart_static CUDA::cublas CUDA::cusolver m)
# The module's own CUDA runtime must not stand in for the calling program's.
target_link_options(phirisk-cuda PRIVATE LINKER:--exclude-libs,ALL)
phirisk_require_defined_symbols(phirisk-cuda)

# CMake leaves nvcc's own folders out of a run path, though the loader may not know them. The last
# two are where NVIDIA's installers put the toolkit, for a package that is taken to another machine.
set(folders)
foreach(library cublas cusolver)
  get_target_property(file CUDA::${library} IMPORTED_LOCATION)
  cmake_path(GET file PARENT_PATH folder)
  list(APPEND folders ${folder})
endforeach()
list(APPEND folders /usr/local/cuda-${CUDAToolkit_VERSION_MAJOR}/lib64 /usr/local/cuda/lib64)
list(REMOVE_DUPLICATES folders)
set_target_properties(phirisk-cuda PROPERTIES BUILD_RPATH "${folders}" INSTALL_RPATH "${folders}")

# Nothing links the module, so this is what builds it for a project that names only phirisk.
add_dependencies(phirisk phirisk-cuda)
