"""The application's tables. LangGraph's checkpointer keeps its own beside them."""

import os
from functools import cache

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

TABLES = """
create table if not exists suites (run text primary key, body text not null);
create table if not exists reviews (run text primary key, approved boolean not null);
create table if not exists decisions (run text primary key, state text not null, at timestamptz default now());
create table if not exists steps (run text, step text, started timestamptz default now(), ended timestamptz);
create index if not exists steps_of_run on steps (run);
"""


@cache
def pool():
    """Opened on first use, so that each forked worker has its own."""
    options = {"autocommit": True, "row_factory": dict_row}
    return ConnectionPool(os.environ["REVIEW_DSN"], min_size=1, max_size=4, kwargs=options, open=True)


def execute(query, *values):
    """Returns the first row, if there is one."""
    with pool().connection() as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchone() if cursor.description else None


def create():
    name = conninfo_to_dict(os.environ["REVIEW_DSN"])["dbname"]
    with psycopg.connect(os.environ["REVIEW_DSN"], dbname="postgres", autocommit=True) as connection:
        if not connection.execute("select 1 from pg_database where datname = %s", [name]).fetchone():
            connection.execute(sql.SQL("create database {}").format(sql.Identifier(name)))
    execute(TABLES)
    PostgresSaver(pool()).setup()
