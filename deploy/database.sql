CREATE ROLE cogreview LOGIN;
-- The locale C sorts and compares text as SQLite does, so a seed gives the same case assignment on both.
CREATE DATABASE cogreview OWNER cogreview TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C';
REVOKE ALL ON DATABASE cogreview FROM PUBLIC;
