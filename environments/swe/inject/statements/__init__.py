"""Problem statements. None names a hidden test or shows a line of the fix."""
