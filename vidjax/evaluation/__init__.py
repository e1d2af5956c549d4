"""Metrics, baselines, reports, and checks of data."""
