drop schema if exists public cascade;
create schema public;

-- The mesh's own records.
create table checkpoints (
    id uuid primary key,
    ref text not null,
    step text not null,
    agent text not null,
    state jsonb not null,
    started timestamptz not null,
    ended timestamptz not null
);
create index on checkpoints (ref);

create table orders (
    ref text primary key,
    need_in_days integer not null,
    status text not null,
    reason text not null,
    owner text not null,
    fence bigint not null
);

create table order_writes (
    id bigserial primary key,
    ref text not null,
    status text not null,
    owner text not null,
    fence bigint not null,
    at timestamptz not null default clock_timestamp()
);
create index on order_writes (ref);

create table reviews (ref text primary key, passed boolean not null);

create table approvals (
    id text primary key,
    ref text not null,
    prices jsonb not null,
    expires timestamptz not null,
    at timestamptz not null default clock_timestamp()
);

create table bookings (
    ref text not null,
    event text unique,
    amount integer not null,
    at timestamptz not null default clock_timestamp()
);

-- The ledgers of the sandboxed services. No agent reads or writes them.
create table purchases (
    ref text not null,
    sku text not null,
    supplier text not null,
    price integer not null,
    lead_days integer not null,
    approval text not null,
    cancelled boolean not null default false,
    at timestamptz not null
);
create index on purchases (ref);

create table payments (
    ref text not null,
    key text unique,
    amount integer not null,
    at timestamptz not null default clock_timestamp()
);

create table completions (ref text not null, task text not null, tokens integer not null);
