CREATE TABLE refused_logins (
    digest TEXT PRIMARY KEY
) STRICT;
