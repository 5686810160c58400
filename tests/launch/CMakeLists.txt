add_executable(launch-rank rank.cpp)
target_include_directories(launch-rank PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(launch-rank PRIVATE comm_core)
