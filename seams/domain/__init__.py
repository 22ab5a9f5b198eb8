"""Pure decisions about the records. Nothing here does I/O."""
