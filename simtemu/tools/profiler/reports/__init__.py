"""A profile as text, as an HTML page and as JSON."""
