phirisk_add_test_suite(faults)
target_sources(test_faults PRIVATE ../gpu/card.c)
phirisk_watch_allocations(test_faults)
