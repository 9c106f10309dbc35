"""Where ranges go: what a backend is, which ones there are, and which of them a range reaches."""
