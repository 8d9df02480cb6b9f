# Each script installs this build into a temporary folder and uses it as another project would.

set(checks cuda_names fetch_content find_package headers packages pkg_config readme)
if(TARGET phirisk-cuda)
  list(APPEND checks architectures)
endif()
if(TARGET phirisk-cuda AND TARGET phirisk-cuda-emulator)
  list(APPEND checks moved_tree)
endif()
if(TARGET bench_gpu AND TARGET phirisk-cuda-ledger)
  list(APPEND checks gpu_bundle)
endif()
if(TARGET phirisk-mpi)
  list(APPEND checks abi)
endif()

foreach(check ${checks})
  add_test(NAME packaging.${check}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${check}.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(packaging.${check} PROPERTIES
    TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT "CC=${CMAKE_C_COMPILER};OMP_WAIT_POLICY=passive")
endforeach()
