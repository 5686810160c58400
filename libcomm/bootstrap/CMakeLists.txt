target_sources(comm_core PRIVATE
  address_takeover.cpp
  allgather_bootstrap.cpp
  bootstrap.cpp
  channel.cpp
  comm_run.cpp
  comm_run_gate.cpp
  environment.cpp
  launcher_uri.cpp
  orderly_abort.cpp
  pmi.cpp
  pmix.cpp
  rank_info.cpp
  rank_marker.cpp
  rendezvous.cpp
  rendezvous_address.cpp
  rendezvous_client.cpp
  rendezvous_gate.cpp
  rendezvous_late.cpp
  rendezvous_protocol.cpp
  rendezvous_server.cpp
  report.cpp
  slurm_shell.cpp
  task_variables.cpp
  user_allgather.cpp)

option(COMM_WITH_PMIX "Build the PMIx plug-in if PMIx is found" ON)
if(COMM_WITH_PMIX)
  pkg_check_modules(pmix IMPORTED_TARGET pmix)
endif()
if(COMM_WITH_PMIX AND pmix_FOUND)
  comm_library(comm-pmix MODULE pmix_plugin.cpp)
  target_include_directories(comm-pmix PRIVATE ../include)
  target_link_libraries(comm-pmix PRIVATE PkgConfig::pmix Threads::Threads)
  target_link_options(comm-pmix PRIVATE LINKER:--as-needed)
  comm_install_plugin(comm-pmix)
  add_dependencies(comm_core comm-pmix)
endif()
