"""The camera's perception, as the board runs it: a small CMoDE that segments the floor."""
