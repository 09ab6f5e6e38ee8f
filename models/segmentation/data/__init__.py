"""Images, labels and their disturbances. This package does not import torch."""
