comm_app(logstats SOURCES main.cpp output_check.cpp arguments.cpp)
comm_skip_optimiser(arguments.cpp)
