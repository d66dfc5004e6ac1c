"""Reports and terminal output. HTML and Markdown are rendered from the same blocks."""
