"""From a bar to an order: the executor, the agents that it steps, and the results that they keep."""
