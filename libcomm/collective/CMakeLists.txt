target_sources(comm_core PRIVATE arguments.cpp execution.cpp kernels.cpp layout.cpp moving.cpp plan.cpp reducing.cpp schedule.cpp)
# At -O2 GCC vectorises only the loops that it is told to.
# Clang warns of each that it cannot.
set_source_files_properties(kernels.cpp TARGET_DIRECTORY comm_core PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
