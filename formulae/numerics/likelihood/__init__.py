"""Maximum likelihood: the Newton loop, separation, and the likelihoods beyond GLMs."""
