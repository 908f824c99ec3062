"""Rules that keep or drop records, each with a reason."""
