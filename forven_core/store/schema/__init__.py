"""The tables, by area. `migrations` applies them in order."""
