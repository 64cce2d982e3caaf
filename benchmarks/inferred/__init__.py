"""`Inferred()` against plain training, EIIL, JTT and XRM, and where its assumption is false."""
