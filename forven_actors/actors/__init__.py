"""The Ray actors of the search, the swarm and the floor: thin shells around plain classes."""
