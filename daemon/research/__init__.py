"""The research loop: it proposes theses, searches them, budgets looks, and promotes and retires what it finds.

`desk` holds what an operator asks of the store, and `loop.ResearchLoop` runs the jobs.
"""
