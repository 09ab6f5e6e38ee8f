"""Training and evaluation of the weights of `models.control.perception`."""
