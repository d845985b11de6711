include(GNUInstallDirs)
set(HUNCH_MODULE_FOLDER ${CMAKE_INSTALL_LIBDIR}/hunch) # where hunch-NAME.so is installed, below the prefix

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

# hunch_shared_module(TARGET NAME SOURCE...) builds hunch-NAME.so beside the program, for src/base/modules.h to load.
function(hunch_shared_module target name)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME hunch-${name} SUFFIX .so
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_definitions(${target} PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
endfunction()

# Lets what is built in FOLDER find those.
function(hunch_link_modules_into folder)
  foreach(file hunch-ggml.so hunch-grpc.so)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${file} ${folder}/${file} SYMBOLIC)
  endforeach()
endfunction()
