"""`fit`. The core finds files and their sections, and plugins read and judge the code in them."""
