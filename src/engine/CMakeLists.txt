hunch_module(engine hunch_speculate)
