"""Undoes what is done to words so that a filter will not know them."""
