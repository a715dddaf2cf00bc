-- +goose Up
CREATE EXTENSION IF NOT EXISTS btree_gist;

CREATE TABLE grants (
    event_id       text PRIMARY KEY,
    reservation_id text NOT NULL,
    room_id        text NOT NULL,
    starts_at      timestamptz NOT NULL,
    ends_at        timestamptz NOT NULL CHECK (ends_at > starts_at)
);
CREATE INDEX grants_by_reservation ON grants (reservation_id);
CREATE INDEX grants_by_door ON grants USING gist (room_id, tstzrange(starts_at, ends_at));

-- A table of its own, joined when a door asks: so a cancellation is final whichever event came first,
-- and also when both commit at once.
CREATE TABLE cancellations (
    reservation_id text PRIMARY KEY
);
