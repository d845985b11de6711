hunch_module(gguf hunch_base)
# Loading takes every weight through the small loops in types/.
target_compile_options(hunch_gguf PRIVATE $<IF:$<BOOL:${HUNCH_SANITIZE}>,-O1,-O3>)
