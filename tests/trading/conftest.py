import sys
from pathlib import Path

# For the kernel's random markets and strategies.
sys.path.append(str(Path(__file__).parents[1] / "kernel"))
