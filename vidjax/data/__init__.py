"""Finding examples, splitting them, and feeding them to a model."""
