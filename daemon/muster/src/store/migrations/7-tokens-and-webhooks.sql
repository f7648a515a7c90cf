CREATE TABLE tokens (
    name  TEXT PRIMARY KEY,
    token TEXT NOT NULL  -- JSON, with the token's digest in place of the token
) STRICT;

-- AUTOINCREMENT, because each webhook goes on after the last id that it dealt with.
CREATE TABLE state_changes (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    change TEXT NOT NULL  -- JSON
) STRICT;

CREATE TABLE webhooks (
    name       TEXT PRIMARY KEY,
    dealt_with INTEGER NOT NULL  -- an id of state_changes
) STRICT;
