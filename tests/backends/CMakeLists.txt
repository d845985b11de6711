hunch_tests(backends hunch_backends hunch_models)
target_compile_options(backends_tests PRIVATE $<$<BOOL:${HUNCH_SANITIZE}>:-O1>) # SIMDe needs inlining.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
  target_include_directories(backends_tests SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
  set_source_files_properties(emulated_avx512.cc emulated_avx_vnni.cc PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c;-Wno-psabi")
else()
  set_source_files_properties(emulated_avx512.cc emulated_avx_vnni.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
