comm_library(comm_core STATIC
  address.cpp
  key.cpp
  log.cpp
  os/descriptor.cpp
  os/host.cpp
  settings.cpp
  status.cpp
  units.cpp)
target_include_directories(comm_core PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_definitions(comm_core PRIVATE COMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(comm_core PUBLIC Threads::Threads PRIVATE Boost::headers PkgConfig::sodium ${CMAKE_DL_LIBS})

comm_add_parts()
