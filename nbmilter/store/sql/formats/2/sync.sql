-- Lets upkeep find the messages that are watched no more.
CREATE INDEX watched_by_time ON sync_messages (noticed) WHERE junk = 0 OR folder = '';
