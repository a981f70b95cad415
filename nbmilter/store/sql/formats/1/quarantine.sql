-- A held message is stored once, however many recipients it has.
CREATE TABLE held_messages (
    id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    envelope TEXT NOT NULL,        -- JSON, without the recipients
    raw BYTEA NOT NULL
);

-- One row for each recipient who has not had it yet.
CREATE TABLE held_copies (
    id TEXT PRIMARY KEY,
    stored TEXT NOT NULL,          -- its row in held_messages
    at DOUBLE PRECISION NOT NULL,
    owner TEXT NOT NULL,
    domain TEXT NOT NULL,
    score DOUBLE PRECISION NOT NULL,
    refused SMALLINT NOT NULL,     -- held because the next hop refused it, so it never expires
    announced SMALLINT NOT NULL,   -- a digest has listed it
    claimed_until DOUBLE PRECISION NOT NULL,
    size BIGINT NOT NULL,
    message TEXT NOT NULL,         -- its identity
    recipient TEXT NOT NULL,
    sender TEXT NOT NULL,
    author TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    searchable TEXT NOT NULL,      -- case-folded here, as SQLite folds only ASCII
    exact_recipient TEXT NOT NULL  -- JSON, which can hold what is not UTF-8
);
CREATE INDEX held_by_time ON held_copies (at);
CREATE INDEX held_by_owner ON held_copies (owner, at, domain, refused, announced);  -- covers the counts
CREATE INDEX held_by_message ON held_copies (message);
CREATE INDEX held_by_stored ON held_copies (stored);

-- At most one row: the sum of held_messages.size, so that holding never has to add it up.
CREATE TABLE held_total (
    one SMALLINT PRIMARY KEY,
    size BIGINT NOT NULL
);
