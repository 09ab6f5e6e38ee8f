"""The ARGate family: networks that weight each sensor by its estimated reliability."""
