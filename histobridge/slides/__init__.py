"""Finding, identifying and reading slides."""
