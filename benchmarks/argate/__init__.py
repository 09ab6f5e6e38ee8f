"""The learned controller's weights and figures. See docs/argate.md."""
