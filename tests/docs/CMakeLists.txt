# Compiles every ```cpp block of the README and of docs/. Nothing is run. To check one page, build the target
# docs_<page>, such as docs_README or docs_tutorial; errors point into the page.
#
# A page is one translation unit, with <reel/reel.h> included and `using namespace reel`. In a block:
#   - #include lines go to the top, and these go to namespace scope: whatever starts in the first column with struct,
#     class, enum, template or namespace, or defines a function (main too). Each ends at the next } in the first column,
#     or on its own line if that ends in } or };
#   - the rest is statements. They see what the page's earlier blocks declared, and may declare the same names anew.
# An HTML comment `<!-- cpp Tensor x; nn::Sequential net; -->` is a block that readers do not see: use it to declare what
# the next ones take for granted. Fence whatever is not meant to compile as ```text.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page ${pages})
  get_filename_component(name ${page} NAME_WE)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DSOURCE=${source} -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
    DEPENDS ${page} extract.cmake
    VERBATIM)
  add_library(docs_${name} OBJECT ${source})
  target_compile_options(docs_${name} PRIVATE -O0 -w)
  target_link_libraries(docs_${name} PRIVATE reel::reel)
  set_target_properties(docs_${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON) # only the headers are needed
endforeach()
