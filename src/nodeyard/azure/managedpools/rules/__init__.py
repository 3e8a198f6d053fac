"""What AKS refuses of an agent pool, whichever kind describes it."""
