# find_package(phirisk) defines phirisk::phirisk and phirisk::phirisk-static.
# The component `mpi` adds phirisk::phirisk-mpi and phirisk::phirisk-mpi-static.

include(${CMAKE_CURRENT_LIST_DIR}/phirisk-targets.cmake)

if(mpi IN_LIST phirisk_FIND_COMPONENTS AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/phirisk-mpi-targets.cmake)
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/phirisk-mpi-targets.cmake)
    set(phirisk_mpi_FOUND TRUE)
  endif()
endif()

foreach(_phirisk_component ${phirisk_FIND_COMPONENTS})
  if(phirisk_FIND_REQUIRED_${_phirisk_component} AND NOT phirisk_${_phirisk_component}_FOUND)
    set(phirisk_FOUND FALSE)
    set(phirisk_NOT_FOUND_MESSAGE
      "The component ${_phirisk_component}, or a library that it needs, is not installed.")
  endif()
endforeach()
