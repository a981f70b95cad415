"""Mail sent through every placement while faults are staged, with an audit of each message and recipient.

test_faults.py is the short run, and `python -m benchmarks.soak` the long one.
"""
