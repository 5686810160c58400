add_library(net_rig STATIC hosts.cpp node.cpp remote.cpp)
target_include_directories(net_rig PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(net_rig PUBLIC comm_tcp doctest::doctest)

# What every network link must do. Each program that links this says which driver it is about.
add_library(net_link_cases OBJECT link_cases.cpp)
target_link_libraries(net_link_cases PUBLIC net_rig)

comm_test(net-tcp SOURCES tcp.cpp tcp_hosts.cpp LIBRARIES net_link_cases)
