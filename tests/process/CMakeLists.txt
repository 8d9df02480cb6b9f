phirisk_add_test_suite(process)
target_link_options(test_process PRIVATE
  LINKER:--wrap=openblas_get_parallel,--wrap=openblas_get_num_threads
  LINKER:--wrap=openblas_set_num_threads,--wrap=cblas_dtrsv)
