"""The ways in for mail servers: the SMTP and LMTP proxy, the milter and spamd, and onward delivery."""
