"""The physical world: its layout, its physics, and the surfaces that reflect sound."""
