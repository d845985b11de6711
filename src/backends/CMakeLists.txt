hunch_module(backends hunch_graph)
target_compile_options(hunch_backends PRIVATE -ftree-vectorize) # for the plain loops around the kernels
target_compile_options(hunch_backends PRIVATE $<$<OR:$<BOOL:${HUNCH_SANITIZE}>,$<BOOL:${HUNCH_RACES}>>:-O1>) # to inline

file(GLOB module_sources CONFIGURE_DEPENDS ggml/*.cc)
set_source_files_properties(${module_sources} PROPERTIES HEADER_FILE_ONLY ON)
if(ggml_FOUND)
  add_subdirectory(ggml)
endif()

# Each instruction set is compiled with its own flags and chosen at run time, so one binary runs on every CPU.
function(hunch_kernels folder processors)
  file(GLOB sources CONFIGURE_DEPENDS cpu/kernels/${folder}/*.cc)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "${processors}")
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${ARGN}")
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()

hunch_kernels(avx2 "x86_64|AMD64" -mavx2 -mfma -mf16c)
hunch_kernels(avx_vnni "x86_64|AMD64" -mavx2 -mfma -mf16c -mavxvnni)
hunch_kernels(avx512 "x86_64|AMD64" -mavx512f -mavx512bw -mavx512vnni -mfma -mf16c)
hunch_kernels(neon "aarch64|arm64" -march=armv8.2-a+dotprod)
hunch_kernels(neon_i8mm "aarch64|arm64" -march=armv8.2-a+dotprod+i8mm)
