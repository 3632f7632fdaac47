"""Methods that need only means and cross-products: discriminants and components."""
