"""What each plot shows, as plain data. Nothing here knows how it is drawn."""
