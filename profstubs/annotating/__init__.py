"""The ways to mark a range: the default domain, decorators, field values and built-in modes."""
