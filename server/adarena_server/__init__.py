"""The game, the referee, the gateways, the store and the web site."""
