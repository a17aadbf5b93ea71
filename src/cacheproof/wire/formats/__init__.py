"""Each provider format's requests and replies, read and written."""
