# find_package(reel) gives the target reel::reel, and its parts reel::core, reel::nn, reel::optim and reel::data.
include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/reel-targets.cmake)
