"""What plugins add to the API and the console."""
