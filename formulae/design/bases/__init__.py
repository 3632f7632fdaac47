"""What turns one variable into several columns: contrasts, splines and other transforms."""
