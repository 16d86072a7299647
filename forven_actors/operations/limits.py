"""Limits that requests share with the command's options, which must load without pydantic."""

MAX_GENERATIONS = 1_000_000
MAX_SEED = 2**32 - 1
MAX_CYCLES = 100_000
