"""Running on a fleet: configuration, where reports go, and stopgaps for servers."""
