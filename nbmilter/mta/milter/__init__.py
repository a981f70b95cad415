"""The milter protocol, by which Postfix asks about mail that it keeps."""
