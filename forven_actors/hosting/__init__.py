"""A hive that outlives its callers."""
