"""Results as charts, tables, one-file pages and notebook output."""
