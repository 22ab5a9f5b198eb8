"""Wire types: what users send, and what the service stores and answers."""
