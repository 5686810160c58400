target_sources(comm PRIVATE
  coordinator.cpp
  director.cpp
  executor.cpp
  figures.cpp
  inlet.cpp
  layout.cpp
  outlet.cpp
  parcel.cpp
  pipeline_actor.cpp
  plan.cpp
  replica_actor.cpp
  replica_wiring.cpp)
