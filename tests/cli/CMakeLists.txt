reel_test(cli)
target_compile_definitions(test_cli PRIVATE REEL_COMMAND="$<TARGET_FILE:reel_cli>")
add_dependencies(test_cli reel_cli)

# The rest is Python, whose own JSON, CSV and HTML parsers judge what the command writes.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(part usage train resume files)
  add_test(NAME cli.${part} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
  set_tests_properties(cli.${part} PROPERTIES ENVIRONMENT REEL=$<TARGET_FILE:reel_cli>)
endforeach()
