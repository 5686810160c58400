comm_app(info main.cpp report.cpp)
