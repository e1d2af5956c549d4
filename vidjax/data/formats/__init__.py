"""A reader for each form in which people keep labelled videos. `data.layouts` picks one."""
