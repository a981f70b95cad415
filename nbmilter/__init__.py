"""A self-learning naive Bayes spam filter for Postfix and Dovecot."""
