"""Reproduction of the thesis's tables and Figure 21, and of the argate-plus tables."""
