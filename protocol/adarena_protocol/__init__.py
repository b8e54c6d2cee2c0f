"""What the server and its agents say to each other. Nothing here does I/O."""
