"""Configuration data: settings, options, sources, search spaces, metrics and names."""
