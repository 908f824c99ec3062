"""Making tasks by putting bugs into a repository and finding the tests that they break."""
