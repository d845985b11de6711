hunch_tests(base hunch_base)
