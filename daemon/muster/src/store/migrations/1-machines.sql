CREATE TABLE machines (
    name   TEXT PRIMARY KEY,
    record TEXT NOT NULL  -- JSON: the lifecycle's record
) STRICT;

-- AUTOINCREMENT, because followers resume after the last id that they saw.
CREATE TABLE events (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    machine TEXT NOT NULL,
    event   TEXT NOT NULL  -- JSON
) STRICT;

CREATE INDEX events_by_machine ON events (machine, id);
