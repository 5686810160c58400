# comm_choose_caf_interface(VARIABLE): sets VARIABLE to the folder of actors/caf that fits CAF::core, or stops.
# From 1.1 on the headers decide, because CAF changes its interface between releases and raises its version only at one.
function(comm_choose_caf_interface variable)
  if(CAF_VERSION MATCHES "^0\\.17\\.")
    set(${variable} v0_17 PARENT_SCOPE)
    return()
  endif()
  if(NOT CAF_VERSION VERSION_GREATER_EQUAL 1.1)
    message(FATAL_ERROR "libcomm works with CAF 0.17.6 and 1.1, but CAF ${CAF_VERSION} was found")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/caf_probe")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(comm_caf_fits "${folder}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/caf_probe.cpp" LINK_LIBRARIES CAF::core
              CXX_STANDARD 20 OUTPUT_VARIABLE output)
  if(NOT comm_caf_fits)
    file(WRITE "${folder}/output.txt" "${output}")
    message(FATAL_ERROR "CAF ${CAF_VERSION} was found, but its headers lack the interface of the release 1.1.0, as those of "
                        "CAF's main branch do. Use CAF 1.1.0 or 0.17.6. The compiler's errors are in ${folder}/output.txt")
  endif()
  set(${variable} v1 PARENT_SCOPE)
endfunction()
