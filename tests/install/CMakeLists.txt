# A sanitized library cannot be linked into a user's plain program.
if(REEL_SANITIZE)
  return()
endif()

set(tools CXX=${CMAKE_CXX_COMPILER} CC=${CMAKE_C_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR})
foreach(way install subproject)
  add_test(NAME package.${way}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${way}.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(package.${way} PROPERTIES ENVIRONMENT "${tools}")
endforeach()
