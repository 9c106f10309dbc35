"""Turning a recording's nodes into answers: selections, records, sums and comparisons."""
