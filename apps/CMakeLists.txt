find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp models/*.cpp demos/*.cpp bench/*.cpp)
add_executable(reel_cli ${sources})
reel_options(reel_cli)
target_include_directories(reel_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(reel_cli PRIVATE reel::reel CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_DEFINITIONS REEL_VERSION="${PROJECT_VERSION}")
# These run once, for a moment, and optimising their libraries' templates would triple their compile time.
set_source_files_properties(cli/main.cpp cli/json.cpp cli/settings.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(reel_cli PROPERTIES OUTPUT_NAME reel INSTALL_RPATH "$ORIGIN/${libdir_from_bindir}")
install(TARGETS reel_cli)

if(REEL_TESTS AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(examples)
endif()
