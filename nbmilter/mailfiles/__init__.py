"""Mail as people keep it on disk: a path to its messages."""
