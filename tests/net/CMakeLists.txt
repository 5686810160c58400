add_library(net_rig STATIC hosts.cpp node.cpp remote.cpp)
target_include_directories(net_rig PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(net_rig PUBLIC comm_tcp doctest::doctest)

# What every network link must do. Each program that links this says which driver it is about.
add_library(net_link_cases OBJECT link_cases.cpp)
target_link_libraries(net_link_cases PUBLIC net_rig)

comm_test(net-tls SOURCES tls_session.cpp LIBRARIES comm_core)
comm_test(net-tcp SOURCES tcp.cpp tcp_hosts.cpp tcp_liveness.cpp tcp_mocks.cpp tcp_tampering.cpp LIBRARIES net_link_cases)
add_test(NAME net-tcp/clear COMMAND test-net-tcp "--source-file=*/tcp.cpp,*/link_cases.cpp")
set_tests_properties(net-tcp/clear PROPERTIES TIMEOUT 300 ENVIRONMENT COMM_ENCRYPTION=off FAIL_REGULAR_EXPRESSION "test cases: +0 ")

add_library(net_memory_rig STATIC memory_rig.cpp)
target_link_libraries(net_memory_rig PUBLIC net_rig)

comm_test(net-drivers SOURCES any_driver.cpp departures.cpp registrars.cpp registry.cpp
                      LIBRARIES net_memory_rig comm_drivers)
target_compile_definitions(test-net-drivers PRIVATE HAS_OFI_PLUGIN=$<TARGET_EXISTS:comm-ofi>)

comm_test(net-probes SOURCES any_driver.cpp probes.cpp LIBRARIES net_rig comm_drivers)
target_compile_definitions(test-net-probes PRIVATE HAS_OFI_PLUGIN=$<TARGET_EXISTS:comm-ofi>)

comm_test(net-sim SOURCES any_driver.cpp sim_cuts.cpp LIBRARIES net_rig comm_self comm_sim)

if(NOT TARGET comm_ofi_driver)
  return()
endif()

comm_test(net-ofi SOURCES ofi.cpp LIBRARIES net_link_cases net_memory_rig comm_ofi_loader)
add_test(NAME net-ofi/unencrypted COMMAND test-net-ofi)
set_tests_properties(net-ofi/unencrypted PROPERTIES TIMEOUT 300 ENVIRONMENT COMM_ENCRYPTION=off)
# Only a process's first case sees libfabric being loaded.
add_test(NAME net-ofi-loading COMMAND test-net-ofi "--test-case=neither loading*")
set_tests_properties(net-ofi-loading PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
comm_test(net-ofi-strict SOURCES ofi_providers.cpp ofi_rma.cpp ofi_streams.cpp ofi_strict.cpp
                                 pretended_providers.cpp strict_layer.cpp
                         LIBRARIES net_memory_rig comm_ofi_driver)
target_link_options(test-net-ofi-strict PRIVATE LINKER:--wrap=fi_version,--wrap=fi_getinfo,--wrap=fi_fabric)
