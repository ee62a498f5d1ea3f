"""Tests of the layer that gets pages from the kernel and gives them back."""
