"""What an agent can do. Each tool is a function of the agent's `Caller` and of plain arguments.

No tool reads a sealed bar for judging, takes a look, or accepts a gate's input or result.
"""

from swarm.tools.caller import Caller
from swarm.tools.catalogue import TOOLS, langchain_tools, use

__all__ = ["TOOLS", "Caller", "langchain_tools", "use"]
