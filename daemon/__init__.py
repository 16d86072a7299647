"""The loops that run unattended: research, and the trading floor."""
