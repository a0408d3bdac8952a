"""The dashboard: pages that are drawn on the server, from the client library and the report's templates."""
