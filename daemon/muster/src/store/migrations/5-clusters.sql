CREATE TABLE clusters (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
