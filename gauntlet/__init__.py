"""The checks that tell an edge from luck."""
