"""Random effects: their sparse structure, its factorisation, and the likelihoods of mixed models."""
