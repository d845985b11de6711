hunch_tests(sampling hunch_sampling)
