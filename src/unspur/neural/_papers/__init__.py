"""The methods of the papers as published: IRM, the split VAE, and the NuRD critic and generators."""
