"""What steers agents: regimes, leading markets, directives and the pheromone field."""
