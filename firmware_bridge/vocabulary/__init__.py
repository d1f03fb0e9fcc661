"""The names and units of quantities, which live nodes and files share."""
