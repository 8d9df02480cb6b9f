# libphirisk-cuda.so, which libphirisk loads on demand. It does not link libphirisk.

# The emulator builds the same two lists for the CPU.
phirisk_glob(PHIRISK_KERNEL_SOURCES kernels/*.cu)
phirisk_glob(PHIRISK_GLUE_SOURCES kernels/*.c)

if(NOT PHIRISK_CUDA OR NOT PHIRISK_HAVE_TOOLKIT OR NOT PHIRISK_KERNEL_SOURCES)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The oldest supported GPU, with PTX that the driver compiles for every newer one.
  set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The GPUs to compile for")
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
  phirisk_private_headers CUDA::cudart_static CUDA::cublas CUDA::cusolver CUDA::cusparse m)
# The module's own CUDA runtime must not stand in for the calling program's.
target_link_options(phirisk-cuda PRIVATE LINKER:--exclude-libs,ALL)
phirisk_require_defined_symbols(phirisk-cuda)

# Nothing links the module, so this is what builds it for a project that names only phirisk.
add_dependencies(phirisk phirisk-cuda)
