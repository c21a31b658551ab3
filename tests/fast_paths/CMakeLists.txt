find_package(hwy REQUIRED)
reel_test(fast_paths)
target_link_libraries(test_fast_paths PRIVATE hwy::hwy)
