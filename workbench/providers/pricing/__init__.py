"""Prices, token estimates and cost estimates."""
