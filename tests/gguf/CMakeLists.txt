hunch_tests(gguf hunch_gguf)
