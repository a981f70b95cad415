-- One row for each recipient of each filtered message. It has no index to slow inserts: the blocks serve.
CREATE TABLE verdicts (
    id BIGSERIAL PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    message TEXT NOT NULL,
    message_id TEXT NOT NULL,
    queue_id TEXT NOT NULL,
    sender TEXT NOT NULL,
    author TEXT NOT NULL,
    subject TEXT NOT NULL,
    client TEXT NOT NULL,
    placement TEXT NOT NULL,
    recipient TEXT NOT NULL,
    owner TEXT NOT NULL,
    score DOUBLE PRECISION NOT NULL,
    label TEXT NOT NULL,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    parts BYTEA NOT NULL,
    rival SMALLINT,
    milliseconds DOUBLE PRECISION NOT NULL
);

-- The same verdicts, a run of ids at a time, packed for counting and searching (see blocks.py).
CREATE TABLE verdict_blocks (
    last_id BIGINT PRIMARY KEY,
    first_id BIGINT NOT NULL,
    earliest DOUBLE PRECISION NOT NULL,
    latest DOUBLE PRECISION NOT NULL,
    mailboxes TEXT NOT NULL,
    facts BYTEA NOT NULL
);
CREATE TABLE verdict_keys (
    last_id BIGINT PRIMARY KEY,
    hashes BYTEA NOT NULL
);

-- Running totals for monitoring, which expiry leaves alone.
CREATE TABLE verdict_totals (
    action TEXT PRIMARY KEY,
    verdicts BIGINT NOT NULL
);

-- Lets reports count each user's live lessons from indexes alone.
CREATE INDEX retired_by_owner ON lessons (owner) WHERE standing <> 'live';
