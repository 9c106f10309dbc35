"""The page: one HTML file for a recording or a diff. Python words it, and `assets/` lays it out."""
