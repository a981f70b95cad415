"""The SMTP and LMTP proxy: a server towards the client, and a client towards the next hop."""
