-- +goose Up
CREATE EXTENSION IF NOT EXISTS btree_gist;

CREATE TABLE reservations (
    id        text PRIMARY KEY,
    room_id   text NOT NULL,
    user_id   text NOT NULL,
    starts_at timestamptz NOT NULL,
    ends_at   timestamptz NOT NULL CHECK (ends_at > starts_at),
    status    text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'confirmed', 'cancelled')),
    -- Here and not in the service, so that it holds between concurrent requests and instances.
    CONSTRAINT no_overlap EXCLUDE USING gist (room_id WITH =, tstzrange(starts_at, ends_at) WITH &&)
        WHERE (status <> 'cancelled')
);

-- What the domain events have said, for the service's own use.
CREATE TABLE calendar (
    reservation_id text PRIMARY KEY REFERENCES reservations,
    room_id        text NOT NULL,
    user_id        text NOT NULL,
    starts_at      timestamptz NOT NULL,
    ends_at        timestamptz NOT NULL,
    internal_state text NOT NULL
);
CREATE INDEX calendar_by_room ON calendar (room_id, ends_at);
