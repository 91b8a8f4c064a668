"""The options: their declarations, conditions and TOML file."""
