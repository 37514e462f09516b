"""The page for a running site: what it shows, its routes, and the server that follows `[page]`."""
