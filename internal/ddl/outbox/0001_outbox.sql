-- +goose Up
CREATE TABLE IF NOT EXISTS postern.outbox (
    id            text NOT NULL DEFAULT gen_random_uuid()::text,
    aggregatetype text NOT NULL,
    aggregateid   text NOT NULL,
    type          text NOT NULL,
    payload       json NOT NULL, -- not jsonb, which would rewrite numbers and drop repeated fields
    version       integer NOT NULL DEFAULT 1,
    headers       jsonb,
    seq           bigint GENERATED ALWAYS AS IDENTITY,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    xid           xid8 NOT NULL DEFAULT pg_current_xact_id(),
    PRIMARY KEY (id, version)
);
CREATE INDEX IF NOT EXISTS outbox_by_seq ON postern.outbox (seq);

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION postern.note_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('postern.delivered', true) IS DISTINCT FROM 'on' THEN
        INSERT INTO postern.removals DEFAULT VALUES ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER postern_removals AFTER DELETE OR TRUNCATE ON postern.outbox
    FOR EACH STATEMENT EXECUTE FUNCTION postern.note_removal();
