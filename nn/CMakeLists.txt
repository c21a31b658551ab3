reel_library(nn)
target_link_libraries(reel_nn PUBLIC reel_core)
