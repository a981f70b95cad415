-- Users who had a digest lately, and when they may have the next.
CREATE TABLE digests (
    owner TEXT PRIMARY KEY,
    due DOUBLE PRECISION NOT NULL
);

-- Web sessions that were ended early, until their cookies would have expired.
CREATE TABLE logouts (
    session TEXT PRIMARY KEY,
    until DOUBLE PRECISION NOT NULL
);
