phirisk_add_test_suite(ranks)
phirisk_watch_allocations(test_ranks)
target_link_libraries(test_ranks PRIVATE Threads::Threads)
