"""Questions with one checkable answer."""
