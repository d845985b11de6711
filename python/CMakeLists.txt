find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_folder
  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 2.12 CONFIG REQUIRED HINTS ${pybind11_folder}) # the first that knows NumPy 2

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
pybind11_add_module(hunch_python NO_EXTRAS ${sources})
target_compile_definitions(hunch_python PRIVATE HUNCH_VERSION="${PROJECT_VERSION}")
target_compile_options(hunch_python PRIVATE ${HUNCH_COLD_CODE})
target_link_libraries(hunch_python PRIVATE hunch::hunch)

set(package ${CMAKE_CURRENT_BINARY_DIR}/hunch)
set_target_properties(hunch_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  # One folder, so that the program and the Python module find the same modules beside themselves.
  install(TARGETS hunch_python hunch hunch_grpc_module DESTINATION hunch COMPONENT wheel)
  if(TARGET hunch_ggml)
    install(TARGETS hunch_ggml DESTINATION hunch COMPONENT wheel)
  endif()
  install(FILES _hunch_command.py DESTINATION . COMPONENT wheel)
else()
  # With links to the sources beside the module, this build folder can go on PYTHONPATH.
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hunch hunch/*.py hunch/*.pyi)
  file(MAKE_DIRECTORY ${package})
  foreach(entry ${entries} py.typed train)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hunch/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  hunch_link_modules_into(${package})
endif()
