phirisk_add_test_suite(machine)
target_sources(test_machine PRIVATE ../kernel/reference.c ../io/files.c)
