include(GNUInstallDirs)
# Where hunch-NAME.so is installed, below the prefix. Not lib64, since a package must find a module built on any system.
set(HUNCH_MODULE_FOLDER lib/hunch)

# hunch_digest_headers(VARIABLE HEADER...) hashes these headers of hunch's, and all that they include.
function(hunch_digest_headers variable)
  set(waiting ${ARGN})
  set(seen "")
  set(hashes "")
  while(waiting)
    list(POP_FRONT waiting name)
    set(file ${HUNCH_ROOT}/src/${name})
    if(name MATCHES "^hunch/")
      set(file ${HUNCH_ROOT}/include/${name})
    endif()
    if(NOT file IN_LIST seen AND EXISTS ${file}) # A generated header is not there.
      list(APPEND seen ${file})
      file(SHA256 ${file} hash)
      string(APPEND hashes ${hash})
      file(STRINGS ${file} included REGEX "^#include \"")
      list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
      list(APPEND waiting ${included})
    endif()
  endwhile()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seen})
  string(SHA256 digest "${hashes}")
  string(SUBSTRING ${digest} 0 16 digest)
  set(${variable} ${digest} PARENT_SCOPE)
endfunction()

# What a module and the program that loads it must agree on. A module that a user built outlives upgrades of a package,
# and the structs that they pass each other change more often than the version does.
hunch_digest_headers(interface_digest backends/hosting_backend.h backends/packaged_ggml.h backends/versioned_type.h
  distributed/grpc/module.h)
set(HUNCH_MODULE_VERSION ${PROJECT_VERSION}+${interface_digest})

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
  target_compile_definitions(${target} PRIVATE HUNCH_MODULE_VERSION="${HUNCH_MODULE_VERSION}")
endfunction()

# Lets what is built in FOLDER find those.
function(hunch_link_modules_into folder)
  foreach(file hunch-ggml.so hunch-grpc.so)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${file} ${folder}/${file} SYMBOLIC)
  endforeach()
endfunction()
