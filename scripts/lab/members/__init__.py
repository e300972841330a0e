"""Simulated member clusters, for measuring a hub with more of them than this machine could run."""
