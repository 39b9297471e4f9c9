"""Shipped tuning records: one JSON Lines file for each CPU model."""
