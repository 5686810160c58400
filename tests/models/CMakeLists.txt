foreach(model agreement bell guard post ring segment signal)
  add_test(NAME model/${model} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.py" "${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml")
  set_tests_properties(model/${model} PROPERTIES TIMEOUT 300)
endforeach()
