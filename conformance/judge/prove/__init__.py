"""Stage 4, prove: play the traffic again as a client that follows the advice would send it."""
