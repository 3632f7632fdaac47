"""The exact search for the best subset of terms of every size, by branch and bound."""
