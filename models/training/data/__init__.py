"""From nodes and a reference to a table of clean training examples."""
