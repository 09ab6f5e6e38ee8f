"""CMoDE: one segmentation network for each modality, and a gate that weights them for each frame."""
