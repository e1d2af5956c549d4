"""What all the rest stands on: errors, safe files, the cache, hosts, progress and registries."""
