"""The serial link below the agent's calls: the port, retransmission and timeouts."""
