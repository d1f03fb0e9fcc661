"""What the core has learnt, as bytes and back. The stored form has a schema of its own, and migrations."""
