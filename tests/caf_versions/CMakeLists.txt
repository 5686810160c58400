# The CAF of this build poses as a later release. Its headers must decide, and not its number.
get_target_property(headers CAF::core INTERFACE_INCLUDE_DIRECTORIES)
if(CAF_VERSION VERSION_LESS 0.18)
  set(expected "CAF 1.2.0 was found, but its headers lack")
else()
  set(expected "the interface is v1")
endif()
add_test(NAME caf-versions COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_SOURCE_DIR}/posing" -B "${CMAKE_CURRENT_BINARY_DIR}/posing"
                                   -G "${CMAKE_GENERATOR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DHEADERS=${headers}"
                                   -DCAF_VERSION=1.2.0)
set_tests_properties(caf-versions PROPERTIES TIMEOUT 300 PASS_REGULAR_EXPRESSION "${expected}")
