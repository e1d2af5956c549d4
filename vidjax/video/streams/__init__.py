"""Video that is read as it arrives: from a camera, the network, a pipe or a program."""
