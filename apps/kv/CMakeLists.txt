comm_app(kv main.cpp)
