"""What items are, apart from their events: text, attributes and vectors."""
