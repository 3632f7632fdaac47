"""Trees, forests, boosting, SVMs, nearest neighbours and neural networks, on scikit-learn."""
