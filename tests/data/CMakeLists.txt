find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)

reel_test(data)
target_link_libraries(test_data PRIVATE LibArchive::LibArchive ZLIB::ZLIB)
