# The demos are part of the command's executable, so they are compiled again here, but not linted again.
file(GLOB demos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/apps/demos/*.cpp)
add_library(tested_demos OBJECT ${demos})
reel_options(tested_demos)
target_include_directories(tested_demos PUBLIC ${PROJECT_SOURCE_DIR}/apps/demos)
target_link_libraries(tested_demos PRIVATE reel_testing reel::reel)
set_target_properties(tested_demos PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

reel_test(viz)
target_include_directories(test_viz SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(test_viz PRIVATE tested_demos)
