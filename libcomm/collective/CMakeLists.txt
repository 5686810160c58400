target_sources(comm_core PRIVATE arguments.cpp execution.cpp flat.cpp kernels.cpp layout.cpp moving.cpp plan.cpp reducing.cpp
  schedule.cpp team_segment.cpp)
# At -O2 GCC vectorises only the loops that it is told to.
# Clang warns of each that it cannot.
set_source_files_properties(kernels.cpp TARGET_DIRECTORY comm_core PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
