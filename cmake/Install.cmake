# What `cmake --install` copies. Nothing in it names the prefix, so an installed tree can be moved.

include(CMakePackageConfigHelpers)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/phirisk)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# The static library's users get plain linker flags, so that neither they nor the shared library's
# users need our dependencies' headers, or a C compiler in a C++ project.
cmake_path(GET PHIRISK_openblas_LIBRARY PARENT_PATH openblas_folder)
set(static_flags -L${openblas_folder} -Wl,-rpath,${openblas_folder})
foreach(library ${OpenMP_C_LIBRARIES})
  cmake_path(GET library PARENT_PATH folder)
  list(APPEND static_flags -L${folder})
endforeach()
foreach(name ${PHIRISK_LIBRARY_NAMES} ${OpenMP_C_LIB_NAMES} ${CMAKE_DL_LIBS} m)
  list(APPEND static_flags -l${name})
endforeach()
list(REMOVE_DUPLICATES static_flags)
foreach(flag ${static_flags})
  target_link_libraries(phirisk-static INTERFACE $<INSTALL_INTERFACE:${flag}>)
endforeach()
list(JOIN static_flags " " static_flags)

# Installs the library `name` and its command as the component `component`.
function(phirisk_install name component)
  install(TARGETS ${name} ${name}-static EXPORT ${name}-targets COMPONENT ${component})
  install(EXPORT ${name}-targets
    NAMESPACE phirisk:: DESTINATION ${config_folder} COMPONENT ${component})
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc
    DESTINATION ${pkgconfig_folder} COMPONENT ${component})
  if(TARGET ${name}-command)
    set_target_properties(${name}-command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
    install(TARGETS ${name}-command COMPONENT ${component})
  endif()
endfunction()

phirisk_install(phirisk main)
install(DIRECTORY include/phirisk TYPE INCLUDE COMPONENT main PATTERN distributed.h EXCLUDE)
install(FILES docs/phirisk.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT main)
install(DIRECTORY docs examples TYPE DOC COMPONENT main PATTERN phirisk.1 EXCLUDE)
install(FILES README.md TYPE DOC COMPONENT main)

write_basic_package_version_file(phirisk-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/phirisk-config.cmake ${PROJECT_BINARY_DIR}/phirisk-config-version.cmake
  DESTINATION ${config_folder} COMPONENT main)

if(TARGET phirisk-cuda)
  install(TARGETS phirisk-cuda DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT main)
endif()

if(TARGET phirisk-mpi)
  phirisk_install(phirisk-mpi mpi)
  install(FILES include/phirisk/distributed.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/phirisk COMPONENT mpi)
endif()
