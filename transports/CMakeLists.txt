# Defines registered_drivers(), and links every driver that has called comm_driver().
comm_library(comm_drivers STATIC "${PROJECT_SOURCE_DIR}/libcomm/driver_registry.cpp")
target_include_directories(comm_drivers PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(comm_drivers PUBLIC comm_core)

# comm_driver(NAME TARGET [ALWAYS]): registers the driver whose TARGET defines NAME_driver_entry(). ALWAYS goes with
# the entry's `always`, and keeps NAME out of the names that the settings accept.
function(comm_driver name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "ALWAYS" "" "")
  target_link_libraries(comm_drivers PUBLIC ${target})
  set_property(TARGET comm_drivers APPEND PROPERTY COMM_DRIVERS ${name})
  if(NOT arg_ALWAYS)
    set_property(TARGET comm_drivers APPEND PROPERTY COMM_SELECTABLE_DRIVERS ${name})
  endif()
endfunction()

comm_add_parts()

get_target_property(drivers comm_drivers COMM_DRIVERS)
list(TRANSFORM drivers APPEND "_driver_entry()")
list(JOIN drivers ", " calls)
set(declarations "")
foreach(call IN LISTS drivers)
  string(APPEND declarations "driver_entry ${call};\n")
endforeach()
configure_file(driver_list.hpp.in driver_list.hpp @ONLY)
