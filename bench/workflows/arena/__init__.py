"""The arena: many tuners, seeds and tasks, over evaluations that all searches share."""
