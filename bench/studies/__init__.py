"""Seeded Monte Carlo studies of the estimators. Run them with `python -m bench.studies`."""
