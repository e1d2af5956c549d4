"""Configs: the shared base, loading with overrides, and comparing."""
