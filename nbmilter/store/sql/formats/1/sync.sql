-- How far IMAP learning has come in each account.
CREATE TABLE sync_accounts (
    account TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    tried DOUBLE PRECISION NOT NULL,
    synced DOUBLE PRECISION,       -- the start of the last whole pass; NULL until the first sync is done
    error TEXT NOT NULL,
    failures INTEGER NOT NULL,     -- in a row
    since DOUBLE PRECISION NOT NULL,  -- the start of the period that the first sync learnt from
    due DOUBLE PRECISION,          -- when the next read message will have been left long enough
    files_tagged SMALLINT NOT NULL,   -- 0 once tagged mail was delivered outside Junk
    folders TEXT NOT NULL          -- JSON: the position in each folder
);
CREATE INDEX sync_accounts_by_owner ON sync_accounts (owner);

-- Where recent messages were last seen. It holds nothing of their content.
CREATE TABLE sync_messages (
    account TEXT NOT NULL,
    copy BIGINT NOT NULL,          -- a hash of this one delivery
    folder TEXT NOT NULL,          -- '' once it has left
    uid BIGINT NOT NULL,
    junk SMALLINT NOT NULL,
    tagged SMALLINT NOT NULL,
    taught SMALLINT NOT NULL,      -- 0 nothing yet, 1 a weak lesson, 2 all that it can teach here
    noticed DOUBLE PRECISION NOT NULL,
    read_at DOUBLE PRECISION,
    PRIMARY KEY (account, copy)
);
