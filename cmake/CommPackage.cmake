# What describes an installed libcomm: the CMake package, the pkg-config file, the manual and the .deb.

include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/libcomm")
string(REGEX MATCH "^[0-9]+\\.[0-9]+" caf_series "${CAF_VERSION}")
configure_file(cmake/libcommConfig.cmake.in libcommConfig.cmake @ONLY)
write_basic_package_version_file(libcommConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT libcomm NAMESPACE comm:: FILE libcommTargets.cmake DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/libcommConfig.cmake" "${PROJECT_BINARY_DIR}/libcommConfigVersion.cmake"
              cmake/FindCAF.cmake DESTINATION "${package_folder}")

# CAF has no pkg-config file to require.
get_target_property(caf_library CAF::core LOCATION)
get_target_property(caf_folders CAF::core INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM caf_folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM caf_folders PREPEND " -isystem ")
list(JOIN caf_folders "" caf_flags)
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/libcomm.pc.in libcomm.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/libcomm.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The libcomm project" CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION "The libraries, headers, plug-ins, tools and demos of libcomm.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# The headers include CAF's. SQLite is loaded on first use, so no scan of the libraries finds it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcaf-dev (>= ${CAF_VERSION}), libsqlite3-0 (>= 3.24)")
include(CPack)
