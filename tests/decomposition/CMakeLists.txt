phirisk_add_test_suite(decomposition)
target_sources(test_decomposition PRIVATE ../kernel/reference.c ../io/files.c)
