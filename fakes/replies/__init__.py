"""What a fake host says."""
