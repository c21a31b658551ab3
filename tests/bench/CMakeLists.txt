find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME bench COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py)
set_tests_properties(bench PROPERTIES ENVIRONMENT REEL=$<TARGET_FILE:reel_cli>)
