hunch_module(text hunch_base hunch_gguf)
