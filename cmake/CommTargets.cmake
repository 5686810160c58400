# How libcomm's own targets are built.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)

function(comm_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local> -Wno-missing-field-initializers
                                           $<$<BOOL:${COMM_WERROR}>:-Werror>)
endfunction()

# A part of the library. Its sources include internal headers by their path from the project's root.
function(comm_library target kind)
  add_library(${target} ${kind} ${ARGN})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  comm_warnings(${target})
endfunction()

# Adds the folder of each of the caller's parts that has a CMakeLists.txt of its own.
macro(comm_add_parts)
  file(GLOB comm_parts CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
  foreach(comm_part IN LISTS comm_parts)
    cmake_path(GET comm_part PARENT_PATH comm_folder)
    add_subdirectory("${comm_folder}")
  endforeach()
endmacro()
