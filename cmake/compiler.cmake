option(HUNCH_WERROR "Treat warnings as errors" OFF)
option(HUNCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HUNCH_RACES "Build with ThreadSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2") # Assertions stay on: they guard our own invariants, outside the hot loops.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # The libraries also go into the Python module.
add_compile_options(-fno-semantic-interposition) # Otherwise such code may not inline its own functions.
add_compile_options(-fmacro-prefix-map=${HUNCH_ROOT}/=) # so that ccache serves a clone in any folder
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Most of a file's build and lint time goes into the libraries' headers, so a module's files are compiled in batches.
# Names in unnamed namespaces must therefore differ within a module. A file with options of its own stays alone.
option(CMAKE_UNITY_BUILD "Compile several source files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>) # GCC takes a batch's files for headers.

# The numerical contract (docs/exactness.md) forbids the compiler to fuse or reorder float operations.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno)
add_compile_options(-fsigned-char) # on Arm too
add_compile_options(-Wall -Wextra -Wshadow -Wno-sign-compare -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 misreports plain std::string concatenation (its bug 105329).
endif()
if(WIN32)
  add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX _USE_MATH_DEFINES _FILE_OFFSET_BITS=64
    __USE_MINGW_ANSI_STDIO=1)
  # There GCC aligns the stack to only 16 bytes, and yet moves AVX vectors as if it were more (its bug 54412).
  add_compile_options(-Wa,-muse-unaligned-vector-move)
  add_compile_options(-Wa,-mbig-obj) # A batch has more sections than the usual format of objects allows.
  # The compiler's own libraries go into the program, and each thread has as much stack as on Linux.
  add_link_options(-static LINKER:--stack,8388608)
endif()
if(HUNCH_WERROR)
  add_compile_options(-Werror)
endif()
set(HUNCH_COLD_CODE -O1) # for code that is not hot and compiles slowly
if(HUNCH_SANITIZE)
  set(HUNCH_COLD_CODE -Og) # Instrumented code takes twice as long to compile at -O1.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(HUNCH_RACES)
  add_compile_options(-fsanitize=thread -DHUNCH_SLOW_KERNELS -g1)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>) # about the fences in Asio's header
  add_link_options(-fsanitize=thread)
endif()
