"""How often the tests reject a true null hypothesis, and the intervals cover the truth."""
