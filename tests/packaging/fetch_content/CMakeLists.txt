cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

include(FetchContent)
FetchContent_Declare(phirisk SOURCE_DIR ${PHIRISK_SOURCE})
FetchContent_MakeAvailable(phirisk)

add_executable(shared quickstart.c)
target_link_libraries(shared PRIVATE phirisk::phirisk)
add_executable(static EXCLUDE_FROM_ALL quickstart.c)
target_link_libraries(static PRIVATE phirisk::phirisk-static)
