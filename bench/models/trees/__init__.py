"""Tree ensembles whose predictors consist of arrays."""
