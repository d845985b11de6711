hunch_module(sampling hunch_base)
