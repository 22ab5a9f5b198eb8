"""The SQL, a module a subject."""
