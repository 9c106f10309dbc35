"""From the files of a recording to columns."""
