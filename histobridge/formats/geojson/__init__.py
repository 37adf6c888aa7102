"""GeoJSON as QuPath 0.2 to 0.7 exports and imports it."""
