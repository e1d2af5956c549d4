"""Many trials of one config. The parent process plans and compares them, and takes no GPU."""
