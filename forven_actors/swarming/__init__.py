"""The swarm on Ray, and its replay over history."""
