comm_library(comm_tcp STATIC
  buffer_pool.cpp
  connection.cpp
  connector.cpp
  dial.cpp
  handshake.cpp
  interfaces.cpp
  listener.cpp
  liveness.cpp
  probe.cpp
  records.cpp
  socket.cpp
  stream.cpp
  tcp.cpp)
# It needs the kernel's own header of TCP, which clashes with the C library's.
set_source_files_properties(liveness.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(comm_tcp PUBLIC comm_core)
comm_driver(tcp comm_tcp)
