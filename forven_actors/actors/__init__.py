"""The Ray actors of the search and the swarm: thin shells around plain classes."""
