"""The one form of a model: recording it, replaying it, and the passes from there to a graph."""
