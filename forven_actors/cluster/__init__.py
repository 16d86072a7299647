"""Starting or joining a Ray cluster, and holding a workspace while on it."""
