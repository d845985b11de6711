hunch_module(base fmt::fmt nlohmann_json::nlohmann_json Iconv::Iconv Threads::Threads)
target_include_directories(hunch_base PRIVATE ${xxhash_INCLUDE_DIRS})

# Every weight of a converted copy passes through these as it is loaded. -O3 unrolls xxHash's loops.
set_source_files_properties(checksum.cc PROPERTIES COMPILE_OPTIONS -O3)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(checksum_avx2.cc PROPERTIES COMPILE_OPTIONS "-O3;-mavx2")
else()
  set_source_files_properties(checksum_avx2.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()

target_link_libraries(hunch_base PUBLIC ${CMAKE_DL_LIBS})
set_source_files_properties(modules.cc PROPERTIES COMPILE_DEFINITIONS "HUNCH_VERSION=\"${PROJECT_VERSION}\";\
HUNCH_PREFIX=\"${CMAKE_INSTALL_PREFIX}\";HUNCH_MODULE_FOLDER=\"${HUNCH_MODULE_FOLDER}\"")
