target_sources(comm PRIVATE
  calls.cpp
  doorway.cpp
  meetings.cpp
  name_desk.cpp
  registrar.cpp
  services.cpp
  signal_trap.cpp
  spawning.cpp
  switchboard.cpp)
