phirisk_add_test_suite(gpu)
if(TARGET phirisk-cuda)
  add_dependencies(test_gpu phirisk-cuda)
  # Dense rows of both types must be read 128 bits at a time, through the read-only cache.
  set(floats "ld\\.global\\.nc\\.v4\\.f32")
  set(doubles "ld\\.global\\.nc\\.v2\\.f64")
  foreach(kernel pass_registers pass_tiles)
    add_test(NAME gpu-loads-in-${kernel} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -I. -Isrc -Iinclude --ptx -o - kernels/${kernel}.cu)
    set_tests_properties(gpu-loads-in-${kernel} PROPERTIES
      PASS_REGULAR_EXPRESSION "${floats}.*${doubles};${doubles}.*${floats}")
  endforeach()
endif()
if(NOT TARGET phirisk-cuda-emulator)
  return()
endif()
add_dependencies(test_gpu phirisk-cuda-emulator)

function(phirisk_add_emulated_run name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT "${test_environment};PHIRISK_CUDA_MODULE=$<TARGET_FILE:phirisk-cuda-emulator>")
endfunction()

# The example takes its CUDA runtime from the emulator here. It stays out of bin/, whose programs
# are meant for a real GPU.
add_executable(emulated_gpu_data ${PROJECT_SOURCE_DIR}/examples/gpu_data.c)
target_include_directories(emulated_gpu_data SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulated_gpu_data PRIVATE phirisk $<TARGET_FILE:phirisk-cuda-emulator> m)
set_target_properties(emulated_gpu_data PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(emulated_gpu_data phirisk-cuda-emulator)
add_dependencies(phirisk-tests emulated_gpu_data)
phirisk_add_emulated_run(gpu-example emulated_gpu_data)

foreach(program bench_gpu bench_gpu_checks)
  if(TARGET ${program})
    add_dependencies(phirisk-tests ${program})
    phirisk_add_emulated_run(${program} ${program} --tiny)
  endif()
endforeach()
