"""The camera's perception: the data of its default weights, and its measurements. See docs/perception.md."""
