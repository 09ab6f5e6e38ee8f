"""Trains and scores the networks of argate's weights format 1, which have the ARGate thesis's gates."""
