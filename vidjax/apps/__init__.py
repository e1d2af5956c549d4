"""What users do with a trained run."""
