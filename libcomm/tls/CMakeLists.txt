target_sources(comm_core PRIVATE
  acceptor.cpp
  handshake.cpp
  imported_key.cpp
  openssl.cpp
  session.cpp
  user_key.cpp)
