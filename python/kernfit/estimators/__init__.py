"""The scikit-learn estimators. Import them from `kernfit`, which loads each on first use."""
