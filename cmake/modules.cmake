include(GNUInstallDirs)

# hunch_module(NAME LIBRARY...) builds every .cc file below the current folder as the static library hunch_NAME.
function(hunch_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(hunch_${name} STATIC ${sources})
  target_include_directories(hunch_${name} PUBLIC
    $<BUILD_INTERFACE:${HUNCH_ROOT}/include>
    $<BUILD_INTERFACE:${HUNCH_ROOT}/src>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(hunch_${name} PUBLIC cxx_std_20)
  target_link_libraries(hunch_${name} PUBLIC ${ARGN})
  install(TARGETS hunch_${name} EXPORT hunch-targets ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/hunch
    COMPONENT library)
endfunction()

# Lets what is built in FOLDER find the ggml module.
function(hunch_link_ggml_into folder)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/hunch-ggml.so ${folder}/hunch-ggml.so SYMBOLIC)
endfunction()
