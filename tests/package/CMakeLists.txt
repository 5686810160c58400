# routes.sh builds these programs as their users would. This target only lets the linter see them.
add_library(package-programs OBJECT EXCLUDE_FROM_ALL app/inventory.cpp app/pipeline.cpp app/service.cpp app/service_test.cpp
            app/solver.cpp app/stencil.cpp app/windows.cpp)
target_link_libraries(package-programs PRIVATE comm::comm)
comm_warnings(package-programs)
