"""The partially linear model y = x'beta + g(z) + e, in engine terms and without scikit-learn."""
