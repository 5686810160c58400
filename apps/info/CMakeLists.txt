comm_app(info SOURCES main.cpp report.cpp)
comm_skip_optimiser(main.cpp)
