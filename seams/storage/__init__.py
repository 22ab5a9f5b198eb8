"""Small durable records for plugins."""
