"""Where ranges come from when nobody annotated the code."""
