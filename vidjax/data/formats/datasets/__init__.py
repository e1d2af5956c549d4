"""Readers for the label files of public data sets, and of data that is laid out like them."""
