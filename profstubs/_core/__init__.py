"""The compiled path that every range takes. `hot.pyi` describes what Python sees of it."""
