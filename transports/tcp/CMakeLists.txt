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
target_link_libraries(comm_tcp PUBLIC comm_core)
comm_driver(tcp comm_tcp)
