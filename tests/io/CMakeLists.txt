phirisk_add_test_suite(io)
# allocation_test.c makes these fail.
target_link_options(test_io PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup)
