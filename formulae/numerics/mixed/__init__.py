"""Random effects: their sparse structure, its factorisation, and the likelihoods."""
