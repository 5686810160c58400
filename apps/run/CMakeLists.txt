comm_app(run LIBRARY comm::launch SOURCES main.cpp)
comm_skip_optimiser(main.cpp)
