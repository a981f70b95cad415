"""What people see outside a terminal: the web pages, the digests, metrics and health."""
