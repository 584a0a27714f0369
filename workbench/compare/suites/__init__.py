"""Runs every candidate on every task of a suite."""
