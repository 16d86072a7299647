"""What an agent can do. Each tool is a function of the agent's `Seat` and of plain arguments.

No tool reads a sealed bar for judging, takes a look, or accepts a gate's input or result.
"""

from swarm.tools.catalogue import TOOLS, langchain_tools, use
from swarm.tools.seat import Seat

__all__ = ["TOOLS", "Seat", "langchain_tools", "use"]
