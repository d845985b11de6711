hunch_tests(ring hunch_api hunch_ring)
