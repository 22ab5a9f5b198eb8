"""The `seams` command, and the supervisor behind `seams up`."""
