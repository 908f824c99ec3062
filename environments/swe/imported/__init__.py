"""Tasks from the rows of SWE-bench, SWE-smith and SWE-rebench, run in the images they name."""
