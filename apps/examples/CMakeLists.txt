# Each NAME.cpp is the program example_NAME. A short run of it is a test: it fails unless the model has learnt something.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  reel_options(example_${name})
  target_link_libraries(example_${name} PRIVATE reel::reel)
  add_test(NAME example.${name} COMMAND example_${name} 100)
endforeach()
