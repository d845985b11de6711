hunch_module(pipeline hunch_graph)
