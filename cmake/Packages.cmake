# What `cpack` makes: one tarball, and a .deb each for phirisk and phirisk-mpi, so that the first
# does not depend on MPI. Neither depends on CUDA.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME phirisk-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR phirisk)
set(CPACK_PACKAGE_CONTACT phirisk CACHE STRING "The maintainer that the .deb files name")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME phirisk)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
  "The library, its headers and the phirisk command. It runs on the CPU where there is no GPU.")
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS libopenblas0-openmp)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS gnuplot-nox)

set(CPACK_DEBIAN_MPI_PACKAGE_NAME phirisk-mpi)
set(CPACK_DEBIAN_MPI_DESCRIPTION "The library and the command for rows sharded over MPI ranks.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "phirisk (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_MPI_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

include(CPack)
