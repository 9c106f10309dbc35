"""From the files of a recording, in either format, to nodes and notes that are read on demand."""
