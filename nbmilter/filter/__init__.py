"""The engine as mail servers meet it. Nothing here blocks the event loop on the database."""
