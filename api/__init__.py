"""The API role: HTTP and server-sent events."""
