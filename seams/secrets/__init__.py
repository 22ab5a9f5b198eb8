"""Named secrets that a worker holds."""
