"""What providers speak: requests, replies, streams, usage and errors, in every format."""
