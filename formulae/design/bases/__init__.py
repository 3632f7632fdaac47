"""What turns one variable into several columns: splines, smooths and other transforms."""
