hunch_module(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(hunch_base PRIVATE ${xxhash_INCLUDE_DIRS})

# Of os/posix and os/windows, one is built.
if(WIN32)
  set(system windows)
  file(GLOB other_sources os/posix/*.cc)
  file(GLOB own_sources os/*.cc os/windows/*.cc)
  set_source_files_properties(${own_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # for windows.h's macros
  target_link_libraries(hunch_base PUBLIC crypt32 secur32 synchronization userenv winmm ws2_32)
  target_link_options(hunch_base INTERFACE LINKER:--undefined=fmaf,--undefined=fesetenv) # ours, before MinGW's
  set(widen _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_) # see os/windows/utf8_paths.cc
  target_link_options(hunch_base INTERFACE LINKER:--wrap=${widen},--undefined=__wrap_${widen})
else()
  set(system posix)
  file(GLOB other_sources os/windows/*.cc)
endif()
set_source_files_properties(${other_sources} os/${system}/line_reader.cc PROPERTIES HEADER_FILE_ONLY ON)
add_library(hunch_line_reader INTERFACE) # compiled into the program, which links libedit
target_sources(hunch_line_reader INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/os/${system}/line_reader.cc)

# Every weight of a converted copy passes through these as it is loaded. -O3 unrolls xxHash's loops.
set_source_files_properties(checksum.cc PROPERTIES COMPILE_OPTIONS -O3)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(checksum_avx2.cc PROPERTIES COMPILE_OPTIONS "-O3;-mavx2")
else()
  set_source_files_properties(checksum_avx2.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()

target_link_libraries(hunch_base PUBLIC ${CMAKE_DL_LIBS})
set_source_files_properties(modules.cc PROPERTIES COMPILE_DEFINITIONS "HUNCH_MODULE_VERSION=\"${HUNCH_MODULE_VERSION}\";\
HUNCH_PREFIX=\"${CMAKE_INSTALL_PREFIX}\";HUNCH_MODULE_FOLDER=\"${HUNCH_MODULE_FOLDER}\"")
