"""Water through time: what a stack of maps says about a pixel, a water body or a district."""
