reel_library(optim)
target_link_libraries(reel_optim PUBLIC reel_core)

# What DataParallel sends its gradients through. Both are optional, and loaded only under mpirun.
add_subdirectory(../core/mpi mpi)
add_subdirectory(../cuda/nccl nccl)
if(TARGET reel_mpi)
  add_dependencies(reel_optim reel_mpi)
endif()
