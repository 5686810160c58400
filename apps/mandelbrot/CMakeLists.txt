find_package(PNG REQUIRED)

comm_app(mandelbrot SOURCES main.cpp)
target_link_libraries(comm-mandelbrot PRIVATE PNG::PNG)
