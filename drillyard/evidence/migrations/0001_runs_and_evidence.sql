create table runs (
    run_id text primary key,
    kind text not null,
    drill text not null,
    target text not null,
    parent text references runs on delete cascade,
    labels jsonb not null,
    request_digest text not null,
    started timestamptz not null default clock_timestamp(),

    -- The end of the hash chain. Appending locks this row, so records commit in the order of their numbers.
    records bigint not null default 0,
    head bytea not null default decode(repeat('00', 32), 'hex'),
    closed boolean not null default false,

    -- What the steps of a run tell its load, which may be on another worker.
    generator integer not null default 0,
    generator_started timestamptz,
    load_ended boolean not null default false,

    verdict text,
    result text
);
create index on runs (started);
create index on runs (parent);

create table evidence (
    run_id text not null references runs on delete cascade,
    seq bigint not null,
    key text not null,
    kind text not null,
    body text not null,
    hash bytea not null,
    primary key (run_id, seq),
    unique (run_id, key)
);

create function refuse_change() returns trigger language plpgsql as $$
begin
    if tg_op = 'UPDATE' or exists (select from runs where run_id = old.run_id) then
        raise exception 'evidence is append-only';
    end if;
    return old;
end $$;
create trigger append_only before update or delete on evidence for each row execute function refuse_change();

create table halt (
    single boolean primary key default true check (single),
    since timestamptz not null default clock_timestamp()
);
