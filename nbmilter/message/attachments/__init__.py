"""What is in attachments: their real kinds, and the text of those that can carry an offer."""
