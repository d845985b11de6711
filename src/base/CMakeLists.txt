hunch_module(base fmt::fmt Iconv::Iconv Threads::Threads)
target_include_directories(hunch_base PRIVATE ${xxhash_INCLUDE_DIRS})
