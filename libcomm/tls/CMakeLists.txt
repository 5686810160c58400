target_sources(comm_core PRIVATE
  imported_key.cpp
  openssl.cpp
  session.cpp)
