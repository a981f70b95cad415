"""`init`: from how the mail servers are set up, to the files and scripts that connect them to us."""
