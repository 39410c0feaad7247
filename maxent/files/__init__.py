"""Problem files and tables, in and out."""
