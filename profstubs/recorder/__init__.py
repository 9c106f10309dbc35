"""Writing recordings: their folders and files, and bringing processes into them."""
