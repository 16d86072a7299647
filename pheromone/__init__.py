"""The field through which agents influence each other."""
