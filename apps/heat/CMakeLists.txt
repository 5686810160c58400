find_package(PNG REQUIRED)

comm_app(heat SOURCES main.cpp)
target_link_libraries(comm-heat PRIVATE PNG::PNG)
