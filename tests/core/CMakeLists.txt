phirisk_add_test_suite(core)
# predict.c counts the library's calls of these.
target_link_options(test_core PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign)
target_link_libraries(test_core PRIVATE OpenMP::OpenMP_C Threads::Threads)

foreach(example optimiser streamed_ridge)
  if(TARGET example_${example})
    add_dependencies(phirisk-tests example_${example})
    add_test(NAME example.${example} COMMAND example_${example})
    set_tests_properties(example.${example} PROPERTIES ENVIRONMENT "${test_environment}")
  endif()
endforeach()
