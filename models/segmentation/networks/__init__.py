"""The experts, the mixtures that combine them, and their loss."""
