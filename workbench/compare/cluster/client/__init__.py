"""The client side: it assigns runs to workers, sends them files, and enforces the budget."""
