"""The C++ kernel: indicators, rule evaluation and the simulator."""
