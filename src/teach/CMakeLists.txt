hunch_module(teach hunch_base)
