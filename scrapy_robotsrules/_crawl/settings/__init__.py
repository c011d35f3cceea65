"""Reading and checking the settings, and installing the components."""
