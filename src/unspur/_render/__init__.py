"""The summaries that the questions return, rendered for a terminal, a browser and a notebook."""
