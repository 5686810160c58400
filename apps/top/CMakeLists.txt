comm_app(top LIBRARY comm_core SOURCES json_view.cpp main.cpp text_view.cpp words.cpp)
comm_skip_optimiser(main.cpp)
