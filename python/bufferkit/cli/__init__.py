"""The `bufferkit` command: one module per subcommand."""
