hunch_module(pipelining hunch_graph)
