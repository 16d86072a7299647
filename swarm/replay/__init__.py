"""A replay of the swarm over history."""
