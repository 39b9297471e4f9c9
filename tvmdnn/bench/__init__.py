"""Checking and timing kernels, beside their peers."""
