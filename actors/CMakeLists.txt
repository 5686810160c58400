# All that depends on CAF's version is in one folder under compat/.
if(CAF_VERSION MATCHES "^0\\.17\\.")
  set(compat compat/caf17)
elseif(CAF_VERSION MATCHES "^1\\.1\\.")
  set(compat compat/caf1)
else()
  message(FATAL_ERROR "libcomm works with CAF 0.17.6 and 1.1, but CAF ${CAF_VERSION} was found")
endif()
file(GLOB compat_sources CONFIGURE_DEPENDS "${compat}/*.cpp")

comm_public_library(comm comm
  ${compat_sources}
  compat.cpp
  job/member.cpp
  job/process_rank.cpp
  job/steward.cpp
  loop/actor_host.cpp
  loop/loop.cpp
  loop/loop_actor.cpp
  loop/pool.cpp
  mail/actor_directory.cpp
  mail/codec.cpp
  mail/mail_receiver.cpp
  mail/mail_sender.cpp
  mail/printing.cpp
  mail/proxy.cpp
  mail/room_grants.cpp
  node/delivery.cpp
  node/direct_path.cpp
  node/endpoint_actor.cpp
  node/introducer.cpp
  node/node.cpp
  node/peer_directory.cpp
  node/route.cpp
  node/transport_actor.cpp
  node/worker.cpp
  node/worker_actor.cpp)
target_include_directories(comm
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
         "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${compat}/include>"
  PRIVATE "${compat}/internal")
target_link_libraries(comm PUBLIC comm_core CAF::core PRIVATE comm_self comm_shm comm_cma comm_tcp comm_ofi_loader Boost::headers)
target_precompile_headers(comm PRIVATE <caf/all.hpp>)
comm_install_library(comm comm include ${compat}/include)

# For the tests that reach inside.
add_library(comm_internals INTERFACE)
target_include_directories(comm_internals INTERFACE "${PROJECT_SOURCE_DIR}" "${compat}/internal")
target_link_libraries(comm_internals INTERFACE comm comm_sim comm_self)

comm_add_parts()
