comm_app(hello main.cpp)
