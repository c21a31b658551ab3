# libreel_mpi.so, which the core loads only under mpirun. Without MPI it is left out.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "Reel: no MPI, so no training across processes")
  return()
endif()

add_library(reel_mpi MODULE mpi.cpp)
reel_options(reel_mpi)
target_link_libraries(reel_mpi PRIVATE reel_core MPI::MPI_CXX)
set_target_properties(reel_mpi PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS reel_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
