"""The running service: a supervisor, its filter workers, and one process for everything that can wait."""
