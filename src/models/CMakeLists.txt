hunch_module(models hunch_graph)
