comm_app(top LIBRARY comm_core SOURCES json_view.cpp main.cpp text_view.cpp words.cpp)
target_link_libraries(comm-top PRIVATE nlohmann_json::nlohmann_json)
comm_skip_optimiser(main.cpp)
