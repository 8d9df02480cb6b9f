# The compiled part of the Python package, laid out as it is in a wheel:
#
#   phirisk/_binding.abi3.so   phirisk/bin/phirisk   phirisk/lib/libphirisk{.so.0,-cuda.so}

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(PHIRISK_dlpack_INCLUDE_DIR dlpack/dlpack.h)
if(NOT PHIRISK_dlpack_INCLUDE_DIR)
  message(FATAL_ERROR "The Python package needs dlpack/dlpack.h. "
    "On Debian or Ubuntu: apt-get install libdlpack-dev")
endif()

set(generator ${PROJECT_SOURCE_DIR}/python/generate_binding.py)
set(headers ${PROJECT_SOURCE_DIR}/include/phirisk/phirisk.h ${PROJECT_SOURCE_DIR}/include/phirisk/io.h)
add_custom_command(OUTPUT binding.c
  COMMAND Python::Interpreter ${generator} binding.c ${headers}
  DEPENDS ${generator} ${headers} VERBATIM)

Python_add_library(phirisk-python MODULE ${PROJECT_BINARY_DIR}/binding.c)
target_include_directories(phirisk-python SYSTEM PRIVATE ${PHIRISK_dlpack_INCLUDE_DIR})
target_link_libraries(phirisk-python PRIVATE phirisk)
# The stable ABI of Python 3.10 serves every later version. Each wrapper only passes arguments on.
target_compile_definitions(phirisk-python PRIVATE Py_LIMITED_API=0x030A0000)
target_compile_options(phirisk-python PRIVATE -w -O1)
set_target_properties(phirisk-python PROPERTIES
  OUTPUT_NAME _binding SUFFIX .abi3.so INSTALL_RPATH $ORIGIN/lib)
install(TARGETS phirisk-python DESTINATION phirisk)

# A wheel holds no links, so the library's file is named as its soname.
set_target_properties(phirisk PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS phirisk LIBRARY DESTINATION phirisk/lib NAMELINK_SKIP)

add_dependencies(phirisk-python phirisk-command)
set_target_properties(phirisk-command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS phirisk-command DESTINATION phirisk/bin)

if(TARGET phirisk-cuda)
  # NVIDIA's wheels come before any toolkit, as PyTorch and CuPy load those. From CUDA 13 on they
  # share one folder.
  set(folders cu${CUDAToolkit_VERSION_MAJOR} cublas cusolver)
  list(TRANSFORM folders REPLACE .+ "$ORIGIN/../../nvidia/\\0/lib")
  get_target_property(toolkits phirisk-cuda INSTALL_RPATH)
  set_target_properties(phirisk-cuda PROPERTIES INSTALL_RPATH "${folders};${toolkits}")
  install(TARGETS phirisk-cuda DESTINATION phirisk/lib)
endif()
