# Where libcomm's files are installed. Each finds the others by a relative path, so the tree can be moved.
# Only a shared build installs anything.

include(GNUInstallDirs)

if(COMM_SHARED)
  # All that is installed, without the tests.
  add_custom_target(installables)
endif()

function(comm_install_library target name)
  if(NOT COMM_SHARED)
    return()
  endif()
  add_dependencies(installables ${target})
  # Templates and inline functions put internals into the application, so each minor version has an ABI of its own.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH "$ORIGIN" VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  install(TARGETS ${target} EXPORT libcomm INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  foreach(folder IN LISTS ARGN)
    install(DIRECTORY "${folder}/" TYPE INCLUDE)
  endforeach()
endfunction()

function(comm_install_plugin target)
  if(COMM_SHARED)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/..")
    install(TARGETS ${target} DESTINATION "${CMAKE_INSTALL_LIBDIR}/libcomm")
  endif()
endfunction()

function(comm_install_program target)
  if(NOT COMM_SHARED)
    return()
  endif()
  add_dependencies(installables ${target})
  file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}")
  if(target STREQUAL comm-run)
    install(TARGETS ${target} EXPORT libcomm)
  else()
    install(TARGETS ${target})
  endif()
endfunction()

# A CAF or libfabric outside the system's folders is found where it was at the build.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
