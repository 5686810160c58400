comm_library(comm_cma STATIC cma.cpp registrar.cpp)
target_link_libraries(comm_cma PUBLIC comm_core PRIVATE Boost::headers)
comm_driver(cma comm_cma)
