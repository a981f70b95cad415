"""Whole sites over a year, through the real IMAP rules."""
