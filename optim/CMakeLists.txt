reel_library(optim)
target_link_libraries(reel_optim PUBLIC reel_core)
if(TARGET reel_mpi)
  add_dependencies(reel_optim reel_mpi) # DataParallel loads it under mpirun
endif()
