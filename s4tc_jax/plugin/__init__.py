"""The napari plug-in: paint a few strokes, and see the result. It holds no algorithm."""
