"""The site: standings, games and agents, as pages or as one file."""
