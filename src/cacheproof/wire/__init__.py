"""What providers speak: each format's requests and replies, read and written."""
