"""Readers for what annotation tools save and export."""
