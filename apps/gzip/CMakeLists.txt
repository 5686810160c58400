find_package(ZLIB REQUIRED)

comm_app(gzip SOURCES main.cpp)
target_link_libraries(comm-gzip PRIVATE ZLIB::ZLIB)
