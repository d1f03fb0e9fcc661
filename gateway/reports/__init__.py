"""What commands show to people: tables for the terminal, and HTML reports."""
