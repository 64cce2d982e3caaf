"""Public data as it comes, where nothing is planted: NuRD against its peers, and the audit's promises."""
