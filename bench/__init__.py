"""Benchmarks. Run them from the top of a checkout, after `pip install ".[bench]"`."""
