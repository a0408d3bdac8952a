"""The shapes that are stored or sent: evidence, results, Temporal's payloads and the injector's messages."""
