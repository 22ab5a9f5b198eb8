"""Large output, kept behind a preview and a locator."""
