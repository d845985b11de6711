hunch_module(planner hunch_base)
