ALTER TABLE lessons RENAME COLUMN prior TO score_before;

-- 0 it waits to be borne out, and moves only its user's verdicts; 1 it counts; 2 two people agree on it.
ALTER TABLE lessons ADD COLUMN credence SMALLINT NOT NULL DEFAULT 1;
-- Format 1 let a user's first contradictions in unchecked. Where there are other users, they now wait.
UPDATE lessons SET credence = 0 WHERE rank > 0 AND owner <> '' AND (
    strength = 0 OR (
        surprising = 1 AND spam = 1 AND (SELECT count(DISTINCT owner) FROM lessons WHERE owner <> '') > 1
    )
);
ALTER TABLE lessons DROP COLUMN strength;
-- A hash of the server that received it, and whether it came through this filter.
ALTER TABLE lessons ADD COLUMN server BIGINT;
ALTER TABLE lessons ADD COLUMN filtered SMALLINT NOT NULL DEFAULT 0;
CREATE INDEX surprises ON lessons (spam, id) WHERE surprising = 1;

-- The calibration: see bayes/calibration.py.
ALTER TABLE head DROP COLUMN slope;
ALTER TABLE head DROP COLUMN shift;
ALTER TABLE head ADD COLUMN threshold DOUBLE PRECISION;
ALTER TABLE head ADD COLUMN usual DOUBLE PRECISION;
ALTER TABLE head ADD COLUMN read_limit DOUBLE PRECISION;
ALTER TABLE head ADD COLUMN noisy SMALLINT NOT NULL DEFAULT 0;
ALTER TABLE head ADD COLUMN at_risk DOUBLE PRECISION NOT NULL DEFAULT 0;
-- How much has been learnt since it was measured.
ALTER TABLE head ADD COLUMN unreviewed DOUBLE PRECISION NOT NULL DEFAULT 0;

-- The model is taught again on first use, and the next sync of each account fetches the text of read mail.
UPDATE head SET model = replace(model, '/1', '/0');
UPDATE sync_accounts SET synced = NULL, due = NULL, folders = '{}';
UPDATE sync_messages SET folder = '', taught = 0;
