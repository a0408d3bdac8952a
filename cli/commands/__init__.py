"""The commands and their options. Each module imports its work lazily, so that `--help` stays fast."""
