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

# Most of a file's time goes into the headers and their templates. So the files that a target has in one folder are
# compiled together, a dozen or so at a time, and must not share a name even in anonymous namespaces.
function(comm_compile_together target)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL comm_group_sources ${target})")
endfunction()

function(comm_group_sources target)
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources count)
  if(count EQUAL 1)
    return()
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND in_${folder} "${source}")
    list(LENGTH in_${folder} count)
    math(EXPR part "(${count} - 1) / 13")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${part})
  endforeach()
  # GCC takes the included files for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# A part of the library. Its sources include internal headers by their path from the project's root.
function(comm_library target kind)
  add_library(${target} ${kind} ${ARGN})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt)
  # GCC clears a struct of some hundred bytes with `rep stos`, whose start takes as long as a small message.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${target} PRIVATE -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
  endif()
  # GCC otherwise spends a tenth of its time collecting garbage.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=786432>)
  # In a project that has chosen no kind of build, libcomm is still to be fast.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  comm_warnings(${target})
  comm_compile_together(${target})
endfunction()

# comm_public_library(TARGET NAME SOURCES...): the library that users know as comm::NAME.
function(comm_public_library target name)
  if(COMM_SHARED)
    comm_library(${target} SHARED ${ARGN})
    # Calls within the library then cost what they do in a static one.
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
    set(map "${PROJECT_SOURCE_DIR}/cmake/local_symbols.map")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${map}")
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${map}")
  else()
    comm_library(${target} STATIC ${ARGN})
  endif()
  add_library(comm::${name} ALIAS ${target})
  string(REPLACE "_" "-" file_name ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name})
endfunction()

# Adds the folder of each of the caller's parts that has a CMakeLists.txt of its own.
macro(comm_add_parts)
  file(GLOB comm_parts CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
  foreach(comm_part IN LISTS comm_parts)
    cmake_path(GET comm_part PARENT_PATH comm_folder)
    add_subdirectory("${comm_folder}")
  endforeach()
endmacro()
