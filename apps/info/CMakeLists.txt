comm_app(info SOURCES main.cpp report.cpp)
target_link_libraries(comm-info PRIVATE nlohmann_json::nlohmann_json)
comm_skip_optimiser(main.cpp)
