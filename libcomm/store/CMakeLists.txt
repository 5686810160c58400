target_sources(comm_core PRIVATE sqlite.cpp sqlite_api.cpp state_database.cpp store_directory.cpp store_format.cpp
  store_queue.cpp)
# SQLite is loaded on first use, so only its header is needed here.
target_include_directories(comm_core SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
cmake_path(GET SQLite3_LIBRARY PARENT_PATH sqlite_folder)
set_source_files_properties(sqlite_api.cpp TARGET_DIRECTORY comm_core PROPERTIES
  COMPILE_DEFINITIONS COMM_SQLITE_DIR="${sqlite_folder}")
