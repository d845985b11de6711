hunch_module(graph hunch_gguf)
