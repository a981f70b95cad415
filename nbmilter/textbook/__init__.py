"""The four textbook variants of naive Bayes, and what each reads. They are for comparison and study."""
