comm_app(hello SOURCES main.cpp)
