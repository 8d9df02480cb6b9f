# The command, the examples and the benchmarks.

# The command sees the public headers only. Its two entry points share everything but main().
function(phirisk_add_commands)
  phirisk_glob(main src/cli/main.c)
  phirisk_glob(sources src/cli/*.c)
  if(NOT main)
    return()
  endif()
  list(REMOVE_ITEM sources ${main})
  add_library(phirisk_cli_objects OBJECT ${sources})
  target_include_directories(phirisk_cli_objects PUBLIC ${PROJECT_SOURCE_DIR}/src/cli)
  target_link_libraries(phirisk_cli_objects PUBLIC
    phirisk phirisk_dependency::popt phirisk_dependency::jansson phirisk_dependency::z
    Threads::Threads m)

  add_executable(phirisk-command ${main})
  target_link_libraries(phirisk-command PRIVATE phirisk_cli_objects)
  set_target_properties(phirisk-command PROPERTIES OUTPUT_NAME phirisk)

  phirisk_glob(sources src/cli/mpi/*.c)
  if(TARGET phirisk-mpi AND sources)
    add_executable(phirisk-mpi-command ${sources})
    target_link_libraries(phirisk-mpi-command PRIVATE phirisk_cli_objects phirisk-mpi)
    set_target_properties(phirisk-mpi-command PROPERTIES OUTPUT_NAME phirisk-mpi)
  endif()
endfunction()

# Makes each C file in `folder` the program <prefix>_<name>, linked to libphirisk and to the further
# arguments, and phirisk-<folder> the target for them all. A name with the word "gpu" in it also
# links the CUDA runtime and one with "mpi" links MPI; it is left out where those are missing.
function(phirisk_add_programs folder prefix)
  add_custom_target(phirisk-${folder})
  phirisk_glob(sources ${folder}/*.c)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    set(libraries phirisk m)
    if(name MATCHES "(^|_)gpu(_|$)")
      if(NOT PHIRISK_HAVE_TOOLKIT)
        continue()
      endif()
      list(APPEND libraries CUDA::cudart_static)
    endif()
    if(name MATCHES "(^|_)mpi(_|$)")
      if(NOT TARGET phirisk-mpi)
        continue()
      endif()
      list(APPEND libraries phirisk-mpi)
    endif()
    add_executable(${prefix}_${name} ${source})
    target_link_libraries(${prefix}_${name} PRIVATE ${ARGN} ${libraries})
    add_dependencies(phirisk-${folder} ${prefix}_${name})
  endforeach()
endfunction()

if(PHIRISK_COMMAND)
  phirisk_add_commands()
endif()

if(PHIRISK_EXAMPLES)
  phirisk_add_programs(examples example)
endif()

if(PHIRISK_BENCHMARKS)
  set(libraries phirisk_private_headers phirisk_dependencies)
  phirisk_glob(sources bench/support/*.c)
  if(sources)
    add_library(phirisk_bench_support STATIC ${sources})
    target_link_libraries(phirisk_bench_support PUBLIC phirisk ${libraries})
    list(PREPEND libraries phirisk_bench_support)
  endif()
  phirisk_add_programs(bench bench ${libraries})
endif()
