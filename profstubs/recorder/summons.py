"""The script that `profstubs attach` runs in a process that has not imported profstubs."""

try:  # noqa: SIM105 - it imports nothing else into that process.
    import profstubs  # noqa: F401
except ImportError:
    pass
