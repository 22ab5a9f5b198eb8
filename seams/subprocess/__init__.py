"""Starting programs by argv."""
