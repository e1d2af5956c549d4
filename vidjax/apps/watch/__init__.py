"""`vidjax watch`: labels on live video."""
