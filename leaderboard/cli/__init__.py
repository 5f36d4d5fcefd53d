"""The `passboard` command, one subcommand a file."""
