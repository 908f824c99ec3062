"""Bugs that a teacher writes, or a user's own function."""
