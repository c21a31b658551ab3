reel_library(optim)
target_link_libraries(reel_optim PUBLIC reel_core)
