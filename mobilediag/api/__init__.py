"""The operations behind the commands, a file each."""
