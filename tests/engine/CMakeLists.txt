hunch_tests(engine hunch_engine hunch_backends)
