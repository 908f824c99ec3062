"""Software tasks: repositories, their test suites, injected bugs and agent episodes."""
