CREATE TABLE discovered (
    card    TEXT PRIMARY KEY,  -- the MAC that it first netbooted from
    machine TEXT NOT NULL      -- JSON
) STRICT;
