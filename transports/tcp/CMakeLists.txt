comm_library(comm_tcp STATIC
  connection.cpp
  connector.cpp
  dial.cpp
  handshake.cpp
  interfaces.cpp
  listener.cpp
  socket.cpp
  stream.cpp
  tcp.cpp)
target_link_libraries(comm_tcp PUBLIC comm_core)
comm_driver(tcp comm_tcp)
