"""What all renderers share: console layout, escaping and the HTML shell."""
