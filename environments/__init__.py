"""What a task is, where it comes from and how it is graded."""
