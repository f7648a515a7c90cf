-- An ended lease stays, so that its client gets the same address when it returns.
CREATE TABLE leases (
    ip       INTEGER PRIMARY KEY,
    client   TEXT NOT NULL,    -- a MAC, or id-<hex> for a client that has none
    network  TEXT NOT NULL,
    hostname TEXT,
    expires  INTEGER NOT NULL  -- milliseconds since 1970
) STRICT;
