"""Rules as a YAML file: reading one, writing one, and making the stored rules match it."""
