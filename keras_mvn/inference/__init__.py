"""The one prediction graph, behind both `predict` and the export."""
