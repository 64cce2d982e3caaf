"""The tables and Figure 2 of "Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations"."""
