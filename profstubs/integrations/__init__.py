"""Ranges for the frameworks that programs run in."""
