"""The command line. It parses arguments and prints, and nothing else imports it."""
