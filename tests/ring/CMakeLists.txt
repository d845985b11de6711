hunch_tests(ring hunch::hunch hunch_ring PkgConfig::hunch_grpc) # One test is a client of the health check.
