-- One row: how far the ledger has come, and what every process must agree on.
CREATE TABLE head (
    position BIGINT NOT NULL,      -- rises with every change to lessons or steps
    checkpointed BIGINT NOT NULL,  -- the position that the checkpoint's counts include
    horizon BIGINT NOT NULL,       -- steps were erased up to here; a process behind it reloads
    last_lesson BIGINT NOT NULL,
    ham BIGINT NOT NULL,           -- live lessons of each class
    spam BIGINT NOT NULL,
    slope DOUBLE PRECISION,        -- the calibration; NULL until it has been fitted
    shift DOUBLE PRECISION,
    model TEXT NOT NULL,           -- the model and feature version that the steps belong to
    secret BYTEA NOT NULL          -- signs links and releases
);

CREATE TABLE lessons (
    id BIGINT PRIMARY KEY,
    owner TEXT NOT NULL,           -- the user who taught it; '' is the site's admin
    message TEXT NOT NULL,         -- its identity
    spam SMALLINT NOT NULL,
    source TEXT NOT NULL,
    rank SMALLINT NOT NULL,        -- 0 weak, 1 ordinary, 2 a correction
    learnt DOUBLE PRECISION NOT NULL,
    received DOUBLE PRECISION NOT NULL,
    prior DOUBLE PRECISION NOT NULL,     -- the raw score before it was learnt
    surprising SMALLINT NOT NULL,        -- the model said the opposite
    strength DOUBLE PRECISION NOT NULL,  -- 1, or less for a weak lesson or a distrusted user
    list_mark BIGINT,              -- hashes of its origin, for the user's own layer
    sender_mark BIGINT,
    route_mark BIGINT,
    verified_mark BIGINT,
    sketch BYTEA,
    standing TEXT NOT NULL,        -- live, replaced, forgotten or expired
    changed BIGINT NOT NULL        -- the position at which it took that standing
);
CREATE INDEX lessons_by_message ON lessons (message);
CREATE INDEX lessons_by_change ON lessons (changed);
CREATE INDEX lessons_by_owner ON lessons (owner, id);
CREATE INDEX lessons_by_route ON lessons (route_mark) WHERE route_mark IS NOT NULL;
CREATE INDEX corrections_by_owner ON lessons (owner, id) WHERE rank = 2;

-- Kept only for lessons that have steps or may be rehearsed.
CREATE TABLE extracts (
    lesson BIGINT PRIMARY KEY,
    packed BYTEA NOT NULL
);

-- The counts are the sum of these. Unlearning appends the same step with the opposite weight.
CREATE TABLE steps (
    position BIGINT PRIMARY KEY,
    lesson BIGINT NOT NULL,        -- whose features were counted
    cause BIGINT NOT NULL,         -- the same lesson, or the one that set off this rehearsal
    spam SMALLINT NOT NULL,
    weight TEXT NOT NULL           -- an integer for each table of counts, with commas between
);
CREATE INDEX steps_by_lesson ON steps (lesson);
CREATE INDEX steps_by_cause ON steps (cause);

CREATE TABLE checkpoint (
    counts BYTEA NOT NULL
);

-- Jobs that one host does at a time.
CREATE TABLE leases (
    job TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    until DOUBLE PRECISION NOT NULL
);
