ALTER TABLE lessons RENAME COLUMN prior TO score_before;
