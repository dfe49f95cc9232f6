"""From a scene's counts to masked reflectance."""
