"""Quality control: checks on a node's own signals, one a file. `checks` runs them."""
