# Programs for the guest of `./dev verbs`. CTest does not run them.
if(NOT TARGET comm-ofi)
  return()
endif()

add_executable(verbs-driver EXCLUDE_FROM_ALL driver.cpp)
target_link_libraries(verbs-driver PRIVATE test_main net_memory_rig comm_ofi_loader)

add_executable(verbs-routes EXCLUDE_FROM_ALL routes.cpp)
target_link_libraries(verbs-routes PRIVATE comm)

add_custom_target(verbs-programs DEPENDS verbs-driver verbs-routes test-conformance comm-run)
