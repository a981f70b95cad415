"""Private copies of real servers and tools, for the tests and the benchmarks.

Nothing here installs, reconfigures or starts a service of the system, so it is safe on a live mail host.
"""
