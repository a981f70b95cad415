"""The path of a lesson, from what a person did to the steps in the ledger, and back out."""
