"""Online evaluation, as in the TREC spam track: score each message, then teach its label."""
