"""Model clients: wire protocols, vendors, retries and prices."""
