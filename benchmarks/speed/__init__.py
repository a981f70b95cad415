"""Speed and memory beside the peers, on loopback. `python -m benchmarks.speed --help` lists the parts."""
