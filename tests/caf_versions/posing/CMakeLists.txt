# A project that asks which interface fits the CAF headers in HEADERS, if they call themselves CAF_VERSION.
cmake_minimum_required(VERSION 3.22)
project(posing CXX)
add_library(CAF::core INTERFACE IMPORTED)
set_target_properties(CAF::core PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${HEADERS}")
include(../../../cmake/CommCafInterface.cmake)
comm_choose_caf_interface(interface)
message(STATUS "the interface is ${interface}")
