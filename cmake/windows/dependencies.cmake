# The targets of ../dependencies.cmake, for a build for Windows on Debian.
set(HUNCH_WINDOWS_LIBRARIES "" CACHE PATH "The folder Library of the conda environment that scripts/windows makes")
find_package(Threads REQUIRED)

# Libraries that are only headers come from the build machine. Links keep its C library's headers out of sight.
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(name boost CLI fmt nlohmann utf8proc.h xxhash.h)
  file(CREATE_LINK /usr/include/${name} ${headers}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${headers} ${HUNCH_WINDOWS_LIBRARIES}/include)
add_compile_definitions(FMT_HEADER_ONLY UTF8PROC_STATIC)

# hunch_import(TARGET NAME...) stands for the DLLs with those import libraries.
function(hunch_import target)
  add_library(${target} INTERFACE IMPORTED)
  foreach(name ${ARGN})
    target_link_libraries(${target} INTERFACE ${HUNCH_WINDOWS_LIBRARIES}/lib/${name}.lib)
  endforeach()
endfunction()

hunch_import(fmt::fmt)
hunch_import(nlohmann_json::nlohmann_json)
hunch_import(CLI11::CLI11)
hunch_import(Boost::headers)
target_link_libraries(Boost::headers INTERFACE ws2_32 mswsock) # for Asio
hunch_import(CURL::libcurl libcurl)
hunch_import(OpenSSL::Crypto libcrypto)
hunch_import(PNG::PNG libpng16)
hunch_import(JPEG::JPEG jpeg)
hunch_import(PkgConfig::hunch_webp libwebp libwebpdemux)

# In place of utf8proc, tables of what the build machine's answers. So every character is treated as it is there.
find_program(HUNCH_HOST_COMPILER c++ REQUIRED)
set(tables ${PROJECT_BINARY_DIR}/generated/utf8proc_tables.h)
set(printer ${CMAKE_CURRENT_LIST_DIR}/print_utf8proc_tables.cc)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${tables} DEPENDS ${printer} /usr/include/utf8proc.h
  COMMAND ${HUNCH_HOST_COMPILER} -std=c++20 ${printer} -lutf8proc -o print_utf8proc_tables
  COMMAND ./print_utf8proc_tables > ${tables}
  COMMENT "Printing utf8proc's tables")
add_library(hunch_utf8proc STATIC ${CMAKE_CURRENT_LIST_DIR}/utf8proc_from_tables.cc ${tables})
target_include_directories(hunch_utf8proc PRIVATE ${PROJECT_BINARY_DIR}/generated)
add_library(PkgConfig::hunch_utf8proc ALIAS hunch_utf8proc)

# A program that links this has the manifest and the version.
enable_language(RC)
configure_file(${CMAKE_CURRENT_LIST_DIR}/hunch.rc.in generated/hunch.rc @ONLY)
set(resources ${PROJECT_BINARY_DIR}/generated/hunch.rc)
set_source_files_properties(${resources} PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/hunch.manifest)
add_library(hunch_resources OBJECT ${resources})
set_target_properties(hunch_resources PROPERTIES COMPILE_OPTIONS "")
