find_package(CURL REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(MD_LIBRARY md REQUIRED)
find_path(MD_INCLUDE_DIR md5.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

reel_library(data)
# libcurl is not linked but loaded by the first download: it would add 6 ms and 8 MiB to the start of every program.
target_include_directories(reel_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${EXIF_INCLUDE_DIR} ${MD_INCLUDE_DIR}
                                                    ${PROTOZERO_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR})
target_link_libraries(reel_data PUBLIC reel_core
                      PRIVATE JPEG::JPEG LibArchive::LibArchive nlohmann_json::nlohmann_json PNG::PNG Threads::Threads
                              ZLIB::ZLIB ${EXIF_LIBRARY} ${MD_LIBRARY} ${CMAKE_DL_LIBS})

# The library finds the sample by its path from the library's own folder, which is the same in the build tree.
set(sample_from_library reel/sample)
set_source_files_properties(src/catalog.cpp PROPERTIES COMPILE_DEFINITIONS REEL_SAMPLE="${sample_from_library}")
file(GLOB sample CONFIGURE_DEPENDS sample/*.gz sample/README.md)
foreach(file IN LISTS sample)
  cmake_path(GET file FILENAME name)
  configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${sample_from_library}/${name} COPYONLY)
endforeach()
install(FILES ${sample} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${sample_from_library})
