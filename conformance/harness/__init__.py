"""Getting a program's traffic to the judge, from the fake hosts or through the proxy."""
