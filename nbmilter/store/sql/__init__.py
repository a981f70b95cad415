"""SQLite and PostgreSQL behind one interface, and the formats of their tables."""
