"""Raw files to tables of events, products and links."""
