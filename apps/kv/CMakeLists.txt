comm_app(kv SOURCES main.cpp)
