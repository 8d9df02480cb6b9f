phirisk_add_test_suite(process)
target_link_options(test_process PRIVATE
  LINKER:--wrap=openblas_get_parallel,--wrap=openblas_get_num_threads
  LINKER:--wrap=openblas_set_num_threads,--wrap=cblas_dtrsv,--wrap=pthread_create
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free)

# The OpenMP runtime leaks a little each time that it is unloaded.
if(NOT PHIRISK_SANITIZE)
  add_executable(unload_host unload/host.c)
  target_link_libraries(unload_host PRIVATE ${CMAKE_DL_LIBS})
  foreach(library phirisk phirisk-static)
    add_library(unload_${library} MODULE unload/plugin.c)
    target_link_libraries(unload_${library} PRIVATE ${library})
    add_dependencies(unload_host unload_${library})
    add_test(NAME unload.${library} COMMAND unload_host $<TARGET_FILE:unload_${library}>)
  endforeach()
  add_dependencies(phirisk-tests unload_host)
endif()
