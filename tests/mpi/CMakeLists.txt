# test_mpi starts mpirun on the command, and on a worker that runs the checks of tests/ranks.
phirisk_add_test_suite(mpi)
add_executable(mpi_worker worker/main.c ../gpu/card.c
  ../ranks/failures.c ../ranks/same_results.c ../ranks/world.c)
target_link_libraries(mpi_worker PRIVATE ${test_libraries} phirisk-mpi-static)
phirisk_watch_allocations(mpi_worker)

add_dependencies(test_mpi mpi_worker)
target_link_libraries(test_mpi PRIVATE phirisk_dependency::jansson)
target_compile_definitions(test_mpi PRIVATE
  MPIRUN="${MPIEXEC_EXECUTABLE}"
  WORKER="$<TARGET_FILE:mpi_worker>"
  LIBRARY="$<TARGET_FILE:phirisk>")
if(TARGET example_mpi_fit)
  add_dependencies(test_mpi example_mpi_fit)
  target_compile_definitions(test_mpi PRIVATE EXAMPLE="$<TARGET_FILE:example_mpi_fit>")
endif()
# A waiting rank spins, so other work on the same cores slows these tests many times over.
set_tests_properties(mpi PROPERTIES RUN_SERIAL ON)
