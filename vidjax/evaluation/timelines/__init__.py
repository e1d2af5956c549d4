"""Labels over time: sliding a run over a recording, and scoring what it finds there."""
