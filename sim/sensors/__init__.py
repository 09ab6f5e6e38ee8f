"""The sensor models, which convert the world's state to signals."""
