comm_app(bank SOURCES main.cpp)
