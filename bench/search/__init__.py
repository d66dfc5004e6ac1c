"""The search stack: trials, their evaluation and cache, and ensemble selection."""
