"""Files and in-memory columns in, checked examples out; result tables."""
