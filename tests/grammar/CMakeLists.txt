hunch_tests(grammar hunch_grammar)
