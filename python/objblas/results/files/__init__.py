"""Reading, saving and migrating the files that hold rows."""
