comm_library(comm_shm STATIC connector.cpp control_socket.cpp probe.cpp ring.cpp ring_budget.cpp shm.cpp)
target_link_libraries(comm_shm PUBLIC comm_core)
comm_driver(shm comm_shm)
