"""Compares the pools of Cluster API."""
