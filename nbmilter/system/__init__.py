"""What the operating system provides: other programs, forked processes and listening sockets."""
