"""Price histories: imported, generated and resampled."""
