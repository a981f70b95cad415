"""The ledger of lessons, and the questions that are asked of it."""
