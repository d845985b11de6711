hunch_module(gguf hunch_base)
