"""From variables and terms to the columns of the design."""
