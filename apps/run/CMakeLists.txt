find_package(CLI11 REQUIRED)

add_executable(comm-run main.cpp)
target_link_libraries(comm-run PRIVATE comm_launch CLI11::CLI11)
comm_warnings(comm-run)
# Reading a dozen arguments needs no optimiser, which would double the time that CLI11 takes to compile.
target_compile_options(comm-run PRIVATE -O0)
