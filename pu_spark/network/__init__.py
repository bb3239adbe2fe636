"""Small neural networks for two classes, which read the same bins as the trees."""
