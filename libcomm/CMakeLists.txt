comm_public_library(comm_core core
  address.cpp
  key.cpp
  loans.cpp
  log.cpp
  memory/buffer.cpp
  memory/segment.cpp
  memory/shared_file.cpp
  messenger.cpp
  os/cgroup.cpp
  os/descriptor.cpp
  os/descriptor_limit.cpp
  os/epoll_set.cpp
  os/exhaustion.cpp
  os/host.cpp
  os/plugin.cpp
  os/ptracer.cpp
  os/threads.cpp
  protocol/bulk_receiver.cpp
  protocol/bulk_sender.cpp
  protocol/mapped_access.cpp
  protocol/matcher.cpp
  protocol/matcher_endings.cpp
  protocol/method_chooser.cpp
  protocol/one_sided.cpp
  protocol/outbox.cpp
  protocol/posted_index.cpp
  protocol/reassembly.cpp
  protocol/region_table.cpp
  protocol/tag_credit.cpp
  protocol/tag_sender.cpp
  protocol/unexpected_queue.cpp
  reactor/idle_governor.cpp
  reactor/poll_set.cpp
  request.cpp
  request_index.cpp
  seal.cpp
  settings.cpp
  status.cpp
  units.cpp)
target_include_directories(comm_core PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_definitions(comm_core PRIVATE COMM_VERSION="${PROJECT_VERSION}")
set_source_files_properties(settings.cpp PROPERTIES COMPILE_DEFINITIONS
  COMM_DRIVER_NAMES="$<JOIN:$<TARGET_PROPERTY:comm_drivers,COMM_SELECTABLE_DRIVERS>,$<COMMA>>")
if(NOT COMM_SHARED)
  set_source_files_properties(os/plugin.cpp PROPERTIES
    COMPILE_DEFINITIONS COMM_BUILD_PLUGIN_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endif()
target_link_libraries(comm_core PUBLIC Threads::Threads PRIVATE Boost::headers OpenSSL::SSL ${CMAKE_DL_LIBS})
comm_install_library(comm_core core include)

comm_add_parts()
