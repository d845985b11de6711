hunch_module(backends hunch_graph)
target_compile_options(hunch_backends PRIVATE -ftree-vectorize) # for the plain loops around the kernels

# Each instruction set is compiled with its own flags and chosen at run time, so one binary runs on every CPU.
file(GLOB avx2_sources CONFIGURE_DEPENDS cpu/kernels/avx2/*.cc)
file(GLOB avx512_sources CONFIGURE_DEPENDS cpu/kernels/avx512/*.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-O2;-mavx2;-mfma;-mf16c")
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS
    "-O2;-mavx512f;-mavx512bw;-mavx512vnni;-mfma;-mf16c")
else()
  set_source_files_properties(${avx2_sources} ${avx512_sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()
