"""What the command, Python, HTTP and jobs can ask for, each declared once."""
