hunch_tests(ring hunch::hunch hunch_ring)
