hunch_tests(api hunch_api)
