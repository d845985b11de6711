hunch_module(gguf hunch_base)
target_compile_options(hunch_gguf PRIVATE -O3) # Loading takes every weight through the small loops in types/.
