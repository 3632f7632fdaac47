"""`Model` and `Fit`, which every back end subclasses, and their saving."""
