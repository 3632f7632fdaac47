"""Clustering: k-means, the choice of k, and hierarchical clustering."""
