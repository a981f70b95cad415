"""Fitting the filter to a mail server (`init`), checking the fit (`doctor`), and the demo."""
