hunch_tests(server hunch_server)
