"""The folders in which runs work, the volumes that hold them, and moving files in and out."""
