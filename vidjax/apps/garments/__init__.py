"""`vidjax garments`: the garments that customers look at, in a shop's CCTV."""
