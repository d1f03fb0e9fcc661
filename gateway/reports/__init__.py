"""HTML reports for people."""
