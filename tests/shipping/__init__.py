"""The tests of what is installed, and of the ways to get it."""
