hunch_tests(pipeline hunch_pipeline)
