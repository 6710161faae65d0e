"""Jobs that train several classifiers."""
