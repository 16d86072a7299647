"""Whole searches put to use: a research campaign, and the audits and calibrations that rerun one."""
