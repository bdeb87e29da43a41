"""One module for each command. Import what is slow inside the command, to keep --help quick."""
